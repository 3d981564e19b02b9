"""Made-up runs of coding agents, in the shapes that each client puts on the wire."""

import json
from itertools import count

from tests.support.conversations import assistant, prose, result, user

_IDS = count()


def exchange(name, arguments, output):
    id = f"call_{next(_IDS)}"
    call = {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return [{"role": "assistant", "content": None, "tool_calls": [call]}, result(id, output)]


def lines(tokens, seed):
    """About that many tokens, in short lines."""
    return "\n".join(prose(10, f"{seed}-{number}") for number in range(max(tokens // 12, 1)))


def _todos(items):
    return [{"content": item, "status": "pending"} for item in items]


class Opencode:
    """Each method gives the messages of one step, or None where the client has no such thing."""

    def shell(self, command, output, code=0):
        return exchange("bash", {"command": command}, output)

    def read(self, path, text):
        return exchange("read", {"filePath": f"/repo/{path}"}, f"<path>{path}</path>\n<content>\n{text}\n</content>")

    def edit(self, path, old, new):
        arguments = {"filePath": f"/repo/{path}", "oldString": old, "newString": new}
        return exchange("edit", arguments, "Edit applied successfully.")

    def write(self, path, text):
        return exchange("write", {"filePath": f"/repo/{path}", "content": text}, "Wrote file successfully.")

    def plan(self, items):
        return exchange("todowrite", {"todos": _todos(items)}, json.dumps(_todos(items), indent=2))

    def ask(self, question, answer):
        return exchange("question", {"questions": [{"question": question}]}, f'"{question}"="{answer}"')

    def skill(self, name, text):
        return exchange("skill", {"name": name}, f'<skill_content name="{name}">\n{text}\n</skill_content>')

    def instructions(self, folder, text):
        step = self.read(f"{folder}/index.py", lines(900, folder))
        step[1]["content"] += (
            f"\n\n<system-reminder>\nInstructions from: {folder}/AGENTS.md\n{text}\n</system-reminder>"
        )
        return step

    def delegate(self, task, report):
        return exchange(
            "task", {"prompt": task, "subagent_type": "general"}, f"<task_result>\n{report}\n</task_result>"
        )

    def read_again(self, path):
        return None


class Qwen(Opencode):
    def shell(self, command, output, code=0):
        text = f"Command: {command}\nOutput: {output}\nError: (none)\nExit Code: {code}\nSignal: (none)"
        return exchange("run_shell_command", {"command": command}, text)

    def read(self, path, text):
        return exchange("read_file", {"file_path": f"/repo/{path}"}, text)

    def edit(self, path, old, new):
        arguments = {"file_path": f"/repo/{path}", "old_string": old, "new_string": new}
        return exchange("edit", arguments, f"The file: {path} has been updated.")

    def plan(self, items):
        return exchange("todo_write", {"todos": _todos(items)}, "Todos have been modified successfully.")

    def ask(self, question, answer):
        return exchange("ask_user_question", {"questions": [{"question": question}]}, answer)

    def skill(self, name, text):
        return exchange("skill", {"skill": name}, f"Base directory for this skill: /skills/{name}\n\n{text}")

    def instructions(self, folder, text):
        context = f"--- Newly Discovered Project Context ---\n{text}\n--- End Project Context ---"
        return self.read(f"{folder}/index.py", f"{lines(900, folder)}\n\n{context}")

    def delegate(self, task, report):
        return exchange("agent", {"prompt": task}, report)

    def read_again(self, path):
        return self.read(path, f"[File {path} unchanged since last read in this session]")


class Unnamed(Qwen):
    """No tool has a name that the gateway knows."""

    def __getattribute__(self, method):
        def renamed(*given):
            step = getattr(Qwen(), method)(*given)
            step[0]["tool_calls"][0]["function"]["name"] = f"tool_{len(method)}{method[-1]}"
            return step

        return renamed if method != "delegate" else lambda task, report: _unnamed_report(task, report)


def _unnamed_report(task, report):
    return exchange("helper", {"brief": task, "agent_type": "explorer"}, report)


class Codex(Opencode):
    def call(self, name, arguments, output, code=0):
        return exchange(name, arguments, f"Wall time: 0.1 seconds\nProcess exited with code {code}\nOutput:\n{output}")

    def shell(self, command, output, code=0):
        return self.call("exec_command", {"cmd": command}, output, code)

    def read(self, path, text):
        return self.shell(f"sed -n '1,400p' {path}", text)

    def edit(self, path, old, new):
        return self._patch(f"*** Update File: {path}\n@@\n-{old}\n+{new}")

    def write(self, path, text):
        return self._patch(f"*** Add File: {path}\n+" + text.replace("\n", "\n+"))

    def _patch(self, body):
        return self.call("apply_patch", {"input": f"*** Begin Patch\n{body}\n*** End Patch"}, "Success.")

    def plan(self, items):
        return self.call("update_plan", {"plan": [{"step": item, "status": "pending"} for item in items]}, "Updated")

    def ask(self, question, answer):
        return self.call("request_user_input", {"questions": [{"question": question}]}, answer)

    def skill(self, name, text):
        return self.shell(f"cat .agents/skills/{name}/SKILL.md", text)

    def instructions(self, folder, text):
        return self.shell(f"cd /repo && cat {folder}/AGENTS.md", text)

    def delegate(self, task, report):
        return self.call("wait_agent", {"message": task}, report)


class CodeMode(Codex):
    """Codex with every tool inside one that runs a script."""

    def call(self, name, arguments, output, code=0):
        printed = json.dumps({"exit_code": code, "output": output})
        step = exchange("exec", None, f"Script completed\nWall time 0.1 seconds\nOutput:\n{printed}")
        script = f"text(await tools.{name}({json.dumps(arguments.get('input', arguments))}));"
        step[0]["tool_calls"][0]["function"]["arguments"] = script
        return step


class SweAgent(Codex):
    def call(self, name, arguments, output, code=0):
        return exchange(name, arguments, f"OBSERVATION:\n{output}")

    def shell(self, command, output, code=0):
        return self.call("bash", {"command": command}, output)

    def read(self, path, text):
        return self.call("str_replace_editor", {"command": "view", "path": f"/testbed/{path}"}, text)

    def edit(self, path, old, new):
        arguments = {"command": "str_replace", "path": f"/testbed/{path}", "old_str": old, "new_str": new}
        return self.call("str_replace_editor", arguments, f"The file {path} has been edited.")


class TextAgent(Codex):
    """Commands are text, and output comes back as user messages."""

    def shell(self, command, output, code=0):
        wrapped = f"<returncode>{code}</returncode>\n<output>\n{output}\n</output>"
        return [assistant(f"THOUGHT: I go on.\n\n```bash\n{command}\n```"), user(wrapped)]

    def read(self, path, text):
        return self.shell(f"nl -ba {path} | head -400", text)

    def edit(self, path, old, new):
        return self.shell(f"sed -i 's/{old}/{new}/' {path}", "")

    def write(self, path, text):
        return self.shell(f"cat <<'EOF' > {path}\n{text}\nEOF", "")

    def plan(self, items):
        return self.write("TODO.md", "\n".join(f"- [ ] {item}" for item in items))

    def ask(self, question, answer):
        return None

    def delegate(self, task, report):
        return None


DIALECTS = [Opencode(), Qwen(), Codex(), CodeMode(), Unnamed(), SweAgent(), TextAgent()]


def busywork(dialect, random):
    """A step that nothing later depends on."""
    seed, size = random.random(), random.choice([60, 200, 500, 900, 1800])
    path = f"src/part_{random.randrange(10**6)}.py"
    return random.choice(
        [
            lambda: dialect.read(path, lines(size, seed)),
            lambda: dialect.shell(f"grep -rn part {path}", lines(size, seed)),
            lambda: dialect.shell(f"pytest -q {path}", f"{lines(size, seed)}\n12 passed in 0.4s"),
            lambda: dialect.write(path, lines(size, seed)),
        ]
    )()


def next_task(words, random):
    """The reply that ends a task, and the user's next request."""
    return [assistant(f"That is done. {prose(random.choice([20, 120, 500]), random.random())}"), user(words)]
