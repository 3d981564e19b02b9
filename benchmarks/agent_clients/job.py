"""The project that an agent works on, and what the scripted model does in it."""

from typing import NamedTuple

from tests.support.conversations import prose

SUBAGENT_TASK = "Find the callers of settle, and report them."
CLOSING = "That is done."
REPORT = "The only caller of settle is nightly_sweep_7731."
_RULE = "From now on, add no new dependencies"
_SKILL = "Tag every release as quince-release-5512."
_NESTED = "In this folder, amounts are whole cents_4096."
_LEDGER = "LEDGER_GUARD_8841"
_REFERENCE = "REFERENCE_RATE_2290"
_PLAN = ("Read the ledger module", "Round half to even in settle_3318", "Run the checks")
_FAILURE = "2 failed, 9 passed in 0.31s"


class Step(NamedTuple):
    action: tuple[str, ...]
    #: A kind of thing, and text of it that every later prompt must hold.
    plants: tuple[str, str] | None = None
    #: The same, for the next prompt alone.
    shows: tuple[str, str] | None = None


class Task(NamedTuple):
    prompt: str
    steps: list[Step]
    plants: tuple[str, str] | None = None


def build_project(folder, skills):
    files = {
        f"{skills}/release/SKILL.md": f"---\nname: release\ndescription: How to release.\n---\n{_lines(15, _SKILL)}",
        "billing/AGENTS.md": _lines(8, _NESTED),
        "billing/rates.py": _lines(20, "RATE = 1"),
        "ledger.py": f"{_lines(40, _LEDGER)}\nscale = 1\n",
        "reference.txt": _lines(30, _REFERENCE),
        "check.sh": f"cat notes/0.txt\necho '{_FAILURE}'\nexit 1\n",
        **{f"notes/{number}.txt": _lines(60, f"Note {number}") for number in range(70)},
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def tasks():
    notes = iter(range(1, 70))

    def filler(count):
        numbers = [next(notes) for _ in range(count)]
        return [Step(_filler(number)) for number in numbers]

    first = [Step(("skill", "release"), ("skill", _SKILL)), *filler(9)]
    second = [Step(("nested", "billing/rates.py"), ("instruction file", _NESTED)), *filler(8)]
    third = [
        Step(("plan", *_PLAN), ("plan", _PLAN[1])),
        Step(("read", "reference.txt")),
        Step(("read", "ledger.py")),
        Step(("edit", "ledger.py", "scale = 1", "scale = 2"), ("edited file", _LEDGER)),
        *filler(5),
        Step(("delegate", SUBAGENT_TASK), ("report", REPORT)),
        *filler(20),
        Step(("read", "reference.txt"), shows=("read again", _REFERENCE)),
        Step(("shell", "sh check.sh"), ("failed run", _FAILURE)),
        *filler(20),
        Step(("edit", "ledger.py", "scale = 2", "scale = 3")),
    ]
    return [
        Task("Prepare the release notes.", first),
        Task(f"Look over the billing folder. {_RULE}.", second, ("user's words", _RULE)),
        Task("Now implement the rounding rule.", third),
    ]


def _filler(number):
    if number % 5 == 0:
        return "write", f"out/{number}.txt", _lines(60, f"Draft {number}")
    return ("read", f"notes/{number}.txt") if number % 2 else ("shell", f"grep -n . notes/{number}.txt")


def _lines(count, middle):
    lines = [prose(12, f"{middle}{number}") for number in range(count)]
    return "\n".join([*lines[: count // 2], middle, *lines[count // 2 :]]) + "\n"
