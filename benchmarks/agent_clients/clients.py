"""How each client is pointed at the gateway and run, and how it names its tools."""

import json
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Client:
    home: Path
    project: Path
    url: str
    #: Whether it hides its tools inside one that runs a script.
    scripted = False
    #: Reported usage at which it compacts.
    compacts_at = 195_000

    def headers(self):
        return {"X-Context-Mode": "agent", "X-Context-Budget": str(self.budget)}

    def write(self, name, text):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(text, encoding="utf-8")


class Codex(Client):
    name, model, budget, skills = "codex", "gpt-5.5", 24_000, ".agents/skills"
    compacts_at = 260_000

    def configure(self):
        headers = ", ".join(f'"{name}" = "{value}"' for name, value in self.headers().items())
        settings = f"""
model = "{self.model}"
model_provider = "gateway"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
features.apps = false
tools.update_plan.enabled = true

[model_providers.gateway]
name = "Context Gateway"
base_url = "{self.url}/v1"
env_key = "OPENAI_API_KEY"
http_headers = {{ {headers} }}
"""
        self.write(".codex/config.toml", settings)
        return {}

    def command(self, prompt, first):
        flags = ["--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox"]
        return ["codex", "exec", *([] if first else ["resume", "--last"]), *flags, prompt]

    def call(self, action, *given):
        match action:
            case "shell":
                return "exec_command", {"cmd": given[0]}
            case "read":
                return self.call("shell", f"cat {given[0]}")
            case "skill":
                return self.call("shell", f"cat {self.skills}/{given[0]}/SKILL.md")
            case "nested":
                return self.call("shell", f"cat {Path(given[0]).parent}/AGENTS.md {given[0]}")
            case "edit":
                return _patch(f"*** Update File: {given[0]}\n@@\n-{given[1]}\n+{given[2]}")
            case "write":
                return _patch(f"*** Add File: {given[0]}\n+" + "\n+".join(given[1].splitlines()))
            case "plan":
                return "update_plan", {"plan": [{"step": step, "status": "pending"} for step in given]}


class CodexCodeMode(Codex):
    name, model, scripted = "codex-code-mode", "gpt-5.6-sol", True


class Opencode(Client):
    name, model, budget, skills = "opencode", "coder", 24_000, ".opencode/skills"

    def configure(self):
        options = {"baseURL": f"{self.url}/v1", "apiKey": "{env:OPENAI_API_KEY}", "headers": self.headers()}
        models = {self.model: {"limit": {"context": 200_000, "output": 8000}}}
        provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": models}
        settings = {"model": f"gateway/{self.model}", "provider": {"gateway": provider}, "permission": "allow"}
        self.write(".config/opencode/opencode.json", json.dumps(settings))
        offline = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
        return {f"OPENCODE_DISABLE_{name}": "1" for name in offline} | {"npm_config_offline": "true"}

    def command(self, prompt, first):
        return ["opencode", "run", *([] if first else ["--continue"]), prompt]

    def call(self, action, *given):
        match action:
            case "shell":
                return "bash", {"command": given[0], "description": "Run it"}
            case "read" | "nested":
                return "read", {"filePath": str(self.project / given[0])}
            case "skill":
                return "skill", {"name": given[0]}
            case "edit":
                return "edit", {"filePath": str(self.project / given[0]), "oldString": given[1], "newString": given[2]}
            case "write":
                return "write", {"filePath": str(self.project / given[0]), "content": given[1]}
            case "plan":
                todos = [{"content": step, "status": "pending", "priority": "high"} for step in given]
                return "todowrite", {"todos": todos}
            case "delegate":
                return "task", {"description": "Look into it", "prompt": given[0], "subagent_type": "general"}


class Qwen(Client):
    name, model, budget, skills = "qwen", "coder", 40_000, ".qwen/skills"

    def configure(self):
        generation = {"customHeaders": self.headers(), "contextWindowSize": 200_000}
        settings = {
            "security": {"auth": {"selectedType": "openai"}},
            "model": {"name": self.model, "generationConfig": generation},
            "tools": {"todoWrite": {"enabled": True}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False},
        }
        self.write(".qwen/settings.json", json.dumps(settings))
        return {"OPENAI_BASE_URL": f"{self.url}/v1", "OPENAI_MODEL": self.model}

    def command(self, prompt, first):
        return ["qwen", "--yolo", *([] if first else ["--continue"]), "--prompt", prompt]

    def call(self, action, *given):
        match action:
            case "shell":
                return "run_shell_command", {"command": given[0], "is_background": False}
            case "read":
                return "read_file", {"file_path": str(self.project / given[0])}
            case "nested":
                return "read_file", {"file_path": str((self.project / given[0]).with_name("AGENTS.md"))}
            case "skill":
                return "skill", {"skill": given[0]}
            case "edit":
                change = {"old_string": given[1], "new_string": given[2]}
                return "edit", {"file_path": str(self.project / given[0]), **change}
            case "write":
                return "write_file", {"file_path": str(self.project / given[0]), "content": given[1]}
            case "plan":
                todos = [{"id": str(at), "content": step, "status": "pending"} for at, step in enumerate(given)]
                return "todo_write", {"todos": todos}
            case "delegate":
                asked = {"description": "Look into it", "prompt": given[0], "subagent_type": "general-purpose"}
                return "agent", {**asked, "run_in_background": False}


def _patch(body):
    return "apply_patch", f"*** Begin Patch\n{body}\n*** End Patch\n"


CLIENTS = {client.name: client for client in (Codex, CodexCodeMode, Opencode, Qwen)}
