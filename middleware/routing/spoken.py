"""Finds a user's request for a mode, such as "switch to brainstorm mode" or "开启代码审查模式"."""

import re

from middleware.routing.modes import AUTO, Modes, normalise
from middleware.routing.rules import Routing
from middleware.text.intent import is_small_talk

_NAMES = {
    AUTO: ("normal", "default", "automatic", "自动", "普通", "默认", "正常"),
    "brainstorm": ("brainstorming", "头脑风暴"),
    "code": ("coding", "代码", "编程"),
    "code_review": ("代码审查", "代码评审"),
    "compare": ("comparison", "对比", "比较"),
    "document_qa": ("文档问答",),
    "long_conversation": ("长对话",),
    "lookback": ("回顾", "回溯"),
    "rag": ("知识库", "检索"),
    "summary": ("摘要", "总结"),
    "task": ("任务",),
}
_COMMAND = re.compile(
    r"(?:(?:please|now|next|then|ok|okay|let['’]?s|(?:can|could|would) (?:you|we)|i(?: want|['’]d like) to),?\s+)*"
    r"(?:(?P<leave>exit|leave|quit|stop|end|turn off|disable)|(?:switch|change|go)(?: back)? (?:in)?to|enter|use"
    r"|enable|turn on|start|activate)\s++(?:the\s++)?(?P<name>[\w -]{1,40}?)\s++mode\b"
    r"(?:,? (?:please|now|again|for me|from now on))*"
    r"|(?:请|现在|接下来|帮我|我们|麻烦|我想|我要)*(?:(?P<leave_zh>退出|关闭|结束)|开启|打开|进入|启用|使用|切换[到成为回]?|换[到成])"
    r"(?P<name_zh>[\w ]{1,20}?)模式(?:吧|好吗|可以吗)?",
    re.IGNORECASE,
)
# A command may go on to what the user wants the mode for, or hand over code.
_PURPOSE = re.compile(
    r"(?:,? and |[.,:;!，。：；！]\s*|\n\s*)(?:(?:please|now|then|请|然后) ?)?"
    r"(?:```|(?:i|we) (?:need|want|have)\b|i['’]d like\b|let['’]?s\b|(?:give|help|show) (?:me|us)\b"
    r"|(?:suggest|list|review|compare|brainstorm)\b|[帮给]我|我们?[想要需来])",
    re.IGNORECASE,
)
_ABOUT_THE_WORDS = re.compile(
    r"\b(?:translat|grammar|sentence|phrase|wording|proofread|means?\b|above)|翻译|语法|[这那]句|意思|上面",
    re.IGNORECASE,
)
_QUOTES = re.compile("[\"“”‘`「『>:：]|(?<!\\w)'")
_OPENING = 200


def spoken_mode(text: str, routing: Routing, modes: Modes) -> str | None:
    if (match := _command(text)) is None:
        return None
    said = normalise(match["name"] or match["name_zh"])
    for allowed in routing.spoken:
        mode = modes[allowed]
        names = (mode.name, *mode.definition.aliases, *_NAMES.get(mode.name, ()), *routing.names.get(allowed, ()))
        if said in map(normalise, names):
            return AUTO if match["leave"] or match["leave_zh"] else mode.name
    return None


def _command(text: str) -> re.Match[str] | None:
    """The message must itself be the command. The same words in a quotation or a manual are only mentioned."""
    opening = text[:_OPENING].strip()
    if ("mode" not in opening.lower() and "模式" not in opening) or not (match := _COMMAND.search(opening)):
        return None
    before, after = opening[: match.start()], opening[match.end() :]
    if _QUOTES.search(before) or not is_small_talk(before):
        return None
    if len(text) <= _OPENING and is_small_talk(after):
        return match
    return match if _PURPOSE.match(after) and not _ABOUT_THE_WORDS.search(after) else None
