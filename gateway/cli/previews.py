"""What `preview` reads and prints."""

import json
import sys
from importlib.resources import files
from pathlib import Path

from gateway.cli import display
from gateway.config import Config
from gateway.engine.offline import Offline
from gateway.engine.services import open_database_if_any
from gateway.errors import UsageError
from gateway.reports.amounts import number
from gateway.reports.explain import explanation
from gateway.store.transcripts import transcript_of
from middleware.codec import Json, dumps
from middleware.wire import wire_of

EXAMPLE = "example"


async def show_preview(
    config: Config,
    file: str,
    mode: str | None,
    budget: int | None,
    collection: str | None,
    as_json: bool,
    whole: bool,
) -> None:
    body = _read_request(file)
    async with open_database_if_any(config) as database:
        offline = Offline(config, database=database)
        call = offline.call(mode, budget)
        call.dry_run = True
        call.collections = tuple(name.strip() for name in collection.split(",")) if collection else None
        rewrite, _ = await offline.rewrite(call, dumps(body), wire_of(body))
    prompt = rewrite.prompt
    transcript = transcript_of(prompt, rewrite.decisions)
    if as_json:
        heading = {"mode": rewrite.mode, "reason": rewrite.reason, "warnings": call.warnings}
        return display.print_json(heading | explanation(transcript))
    sizes = {
        "messages": f"{len(prompt.request.conversation):,} → {prompt.count:,}",
        "tokens": f"{prompt.request.tokens:,} → {prompt.tokens:,} (budget {number(rewrite.budget)})",
    }
    display.print_fields({"mode": rewrite.mode, "reason": rewrite.reason, **sizes, "warning": "; ".join(call.warnings)})
    return display.print_rewrite(transcript, whole)


def _read_request(file: str) -> Json:
    try:
        if file == EXAMPLE and not Path(file).is_file():
            data = files("gateway").joinpath("examples/support-chat.json").read_bytes()
        else:
            data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
        value = json.loads(data)
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file} is not one JSON value: {error}. For a JSONL file, use `replay`.") from None
    request = {"messages": value} if isinstance(value, list) else value
    if not isinstance(request, dict) or not ("messages" in request or "input" in request):
        raise UsageError(f"{file} must hold a list of messages, or a request with `messages` or `input`.")
    return {"model": "gpt-4o", **request}
