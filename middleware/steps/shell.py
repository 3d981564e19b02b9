"""The files that a shell command or a patch reads and changes. It is a reading of the text, and runs nothing."""

import re
from collections.abc import Callable

_HEREDOC = re.compile(r"<<-?[ \t]*\\?['\"]?(\w{1,100}+)['\"]?[^\n]{0,400}+\n")
_WRAPPER = re.compile(r"\A\s*(?:\S*/)?(?:ba|z|)sh\s+-l?c\s+['\"]?")
_WORD = re.compile(r"""'[^']{0,2000}'|"[^"]{0,2000}"|&&|\|\||\d?>>?&?|[;|\n]|[^\s;|&>'"]+""")
_PATH = re.compile(r"(?!-)(?![\d.]+\Z)[\w@+~:./\\ -]*[\w]\Z")
_PATCHED = re.compile(r"(?m)^(?:\*\*\* (?:Update|Add|Delete) File: |\+\+\+ (?:b/)?)([^\t\n]{1,300})")
_SCRIPT_WRITES = re.compile(r"""open\([^\n]{0,200}['"][wa]b?\+?['"]|\.write_text\(|writeFile(?:Sync)?\(""")
_QUOTED_FILE = re.compile(r"""['"]([\w./-]{1,300}\.[A-Za-z]{1,6})['"]""")
_PRINTERS = frozenset({"cat", "nl", "head", "tail", "sed", "bat", "less", "more", "type", "get-content", "open"})
_SEPARATORS = frozenset({"&&", "||", ";", "|", "\n"})
_MAX_HEREDOCS = 20
_MAX_COMMAND = 8000


def with_bodies(command: str, change: Callable[[str], str]) -> str:
    """`command` with `change` applied to the body of each here-document."""
    pieces: list[str] = []
    done = 0
    for _ in range(_MAX_HEREDOCS):
        if not (opening := _HEREDOC.search(command, done)):
            break
        closing = re.compile(rf"(?m)^\t*{opening[1]}['\"]?(?:$|\s*[&;|])").search(command, opening.end())
        end = closing.start() if closing else len(command)
        pieces += command[done : opening.end()], change(command[opening.end() : end])
        done = end
    return "".join([*pieces, command[done:]])


def patched_files(text: str) -> list[str]:
    return [path.strip() for path in _PATCHED.findall(text) if path != "/dev/null"]


def files_of(command: str) -> tuple[list[str], list[str]]:
    """Those that it prints, and those that it changes."""
    reads: list[str] = []
    edits = patched_files(command)
    if _SCRIPT_WRITES.search(command):
        edits += _QUOTED_FILE.findall(command)
    words: list[str] = []
    for word in [*_WORD.findall(with_bodies(_WRAPPER.sub("", command), lambda _: "")[:_MAX_COMMAND]), ";"]:
        if word not in _SEPARATORS:
            words.append(word.strip("'\""))
        elif words:
            _read_simple_command(words, reads, edits)
            words = []
    return reads, edits


def _read_simple_command(words: list[str], reads: list[str], edits: list[str]) -> None:
    program = words[0].rpartition("/")[2].lower()
    redirect = next((at for at, word in enumerate(words) if word in (">", ">>", "1>")), len(words))
    edits += [word for word in words[redirect + 1 : redirect + 2] if _is_path(word)]
    operands = [word for word in words[1:redirect] if not word.startswith("-")]
    paths = [word for word in operands[program in ("sed", "perl") :] if _is_path(word)]
    in_place = any(re.match(r"-[a-zE]*i|--in-place", word) for word in words[1:])
    if program == "tee" or (program in ("sed", "perl") and in_place):
        edits += paths
    elif program in _PRINTERS and redirect == len(words):
        reads += paths


def _is_path(word: str) -> bool:
    return len(word) < 300 and not word.startswith("/dev/") and _PATH.match(word) is not None
