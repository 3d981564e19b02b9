"""What a tool is for, as far as its name tells."""

import re
from functools import lru_cache
from typing import Literal

from middleware.schema import Section

Purpose = Literal["read", "edit", "shell", "plan", "plan_item", "ask", "subagent", "skill"]

# Those of Codex, opencode, Qwen Code, Gemini CLI, Claude Code, Cline and Roo Code.
_KNOWN: dict[Purpose, str] = {
    "read": "read read_file read_files read_many_files view view_file open_file",
    "edit": "write write_file write_to_file create_file edit edit_file multi_edit replace replace_in_file editor "
    "apply_patch apply_patch_call apply_diff patch notebook_edit",
    "shell": "bash shell exec_command run_shell_command run_commands execute_command local_shell_call shell_call",
    "plan": "update_plan todo_write todo_read write_todos update_todo_list exit_plan_mode",
    "plan_item": "task_create task_update",
    "ask": "question ask_user ask_question ask_user_question ask_followup_question request_user_input "
    "request_user_input_async",
    "subagent": "task agent spawn_agent wait_agent invoke_agent new_task",
    "skill": "skill skills activate_skill use_skill load_skill",
}
_NAMESPACE = re.compile(r"\A.*(?:__|[.:/])")


class ToolNames(Section, frozen=True):
    """More names for each purpose. They win over the built-in ones."""

    read: tuple[str, ...] = ()
    edit: tuple[str, ...] = ()
    shell: tuple[str, ...] = ()
    #: Tools that replace the whole plan, and tools that add or change one item of it.
    plan: tuple[str, ...] = ()
    plan_item: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    subagent: tuple[str, ...] = ()
    skill: tuple[str, ...] = ()

    def purpose(self, name: str) -> Purpose | None:
        purposes = _purposes(self)
        return purposes.get(plain(name)) or purposes.get(plain(_NAMESPACE.sub("", name[-200:], 1)))


def plain(name: str) -> str:
    """`TodoWrite`, `todo_write` and `todowrite` are one name."""
    return name.lower().replace("_", "").replace("-", "")


@lru_cache(maxsize=64)
def _purposes(own: ToolNames) -> dict[str, Purpose]:
    known = {plain(name): purpose for purpose, names in _KNOWN.items() for name in names.split()}
    return known | {plain(name): purpose for purpose in _KNOWN for name in getattr(own, purpose)}
