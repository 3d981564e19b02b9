"""Finds a user's request for a mode, such as "switch to brainstorm mode" or "开启代码审查模式"."""

import re

from middleware.routing.modes import AUTO, Modes, normalise
from middleware.routing.rules import Routing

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
_REQUEST = re.compile(
    r"(?:^|[.!,;]\s+)(?:(?:please|now|ok|okay|let['’]?s|can you|could you|can we)\s+)*"
    r"(?:(?P<leave>exit|leave|quit|stop|end|turn off|disable)|(?:switch|change|go)(?: back)? (?:in)?to|enter|use"
    r"|enable|turn on|start|activate)\s+(?:the\s+)?(?P<name>[\w -]{1,40}?)\s+mode\b"
    r"|(?:^|[，。！,\s])(?:请|现在|帮我|我们|麻烦|我想|我要)*(?:(?P<leave_zh>退出|关闭|结束)|开启|打开|进入|启用|使用|切换[到成为回]?|换[到成])"
    r"(?P<name_zh>[\w ]{1,20}?)模式",
    re.IGNORECASE,
)
# A switch is said up front; the same words deep in a pasted document are not the user's.
_OPENING = 200


def spoken_mode(text: str, routing: Routing, modes: Modes) -> str | None:
    opening = text[:_OPENING]
    if ("mode" not in opening.lower() and "模式" not in opening) or not (match := _REQUEST.search(opening)):
        return None
    said = normalise(match["name"] or match["name_zh"])
    for allowed in routing.spoken:
        mode = modes[allowed]
        names = (
            mode.name,
            *mode.definition.aliases,
            *_NAMES.get(mode.name, ()),
            *routing.names.get(allowed, ()),
        )
        if said in map(normalise, names):
            return AUTO if match["leave"] or match["leave_zh"] else mode.name
    return None
