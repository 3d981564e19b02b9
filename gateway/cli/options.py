"""Options that several commands share. Every flag has a CONTEXT_GATEWAY_* variable."""

from pathlib import Path
from typing import Annotated, Any

import typer


def option(flag: str, help: str, **more: Any) -> Any:
    return typer.Option(flag, envvar=f"CONTEXT_GATEWAY_{flag[2:].upper().replace('-', '_')}", help=help, **more)


Db = Annotated[str | None, option("--db", "A SQLite file (default context-gateway.db) or a postgresql:// URL.")]
ConfigFile = Annotated[Path | None, option("--config", "The YAML settings file.")]
AsJson = Annotated[bool, option("--json", "Print JSON.")]
Budget = Annotated[int | None, option("--budget", "Cap on the whole prompt, in tokens.", min=1)]
Upstream = Annotated[str | None, option("--upstream", "The base URL that your client used before (default OpenAI's).")]
