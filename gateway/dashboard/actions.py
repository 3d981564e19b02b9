"""What an operator can do, whether from a page or through /admin."""

import re
from dataclasses import replace
from typing import NamedTuple

import msgspec

from gateway.background import compute
from gateway.call import Call
from gateway.dashboard.notes import notes_not_sent
from gateway.engine.intake import open_envelope, read_request
from gateway.engine.services import Services
from gateway.memory.summary_edits import current_summary
from gateway.reports import conversations, queries
from gateway.reports.conversations import Owner
from gateway.reports.explain import Fate, fates, original_body
from gateway.reports.export import with_iso_times
from gateway.store import deletion
from gateway.store.session_state import SessionState
from gateway.store.transcripts import Transcript, read_transcript
from gateway.upstream.catalog import Profile
from gateway.web.api import whole_number
from gateway.web.erasing import erasing
from gateway.web.sessions import session_view
from middleware.codec import Json, printable
from middleware.errors import ClientError
from middleware.history.request import Request
from middleware.layers.decisions import Recorded, Searched, Summarised
from middleware.retrieval.filters import parse_filter
from middleware.rewrite.result import Rewrite
from middleware.wire import WIRES

_BLOCK = re.compile(r'<context kind="(\w+)">\n(.*?)</context>', re.DOTALL)
_LATEST_SEARCHED = 5


class Part(NamedTuple):
    #: The layer that added it, or None for the client's own text.
    layer: str | None
    text: str


def parts_of(fate: Fate) -> list[Part]:
    """A forwarded message, split at what the gateway added. A client's own look-alike is not taken for that."""
    text = fate.forwarded_text or ""
    if fate.fate != "changed":
        return [Part(None, text)] if text else []
    before, own, after = text, "", ""
    # Blocks join a text after a blank line, and a list of parts as parts of their own.
    if fate.text and text.endswith(f"\n{fate.text}"):
        before, own = text.removesuffix(fate.text), fate.text
    elif fate.text and text.startswith(f"{fate.text}\n"):
        before, own, after = "", fate.text, text.removeprefix(fate.text)
    # The mode's instruction has no delimiter: it is what is left around the client's text.
    loose = "instruction" if own and "instruction" in fate.reason and "carries message" not in fate.reason else None
    parts = [*_split(before, loose), Part(None, own), *_split(after, loose)]
    return [part for part in parts if part.text]


def _split(text: str, loose: str | None) -> list[Part]:
    parts, end = [], 0
    for block in _BLOCK.finditer(text):
        parts += [Part(loose, text[end : block.start()].strip("\n")), Part(block[1], block[2].rstrip("\n"))]
        end = block.end()
    return [*parts, Part(loose, text[end:].strip("\n"))]


async def logged_request(services: Services, request_id: str) -> Json:
    if (row := await queries.find_request(services.database, request_id)) is None:
        problem = f"There is no request {request_id[:80]!r}. It may have been deleted, or be past its retention."
        raise ClientError(problem, "request_not_found", status=404)
    return row


async def read_again(services: Services, row: Json, transcript: Transcript) -> tuple[Call, Request, Profile]:
    """The request as its client sent it, as a dry run for the same tenant and session."""
    config = services.config
    call = Call(config, config.upstreams[-1], row["tenant"], dry_run=True, is_admin=True)
    call.session_id, call.session_is_ours, call.user_id = row["session_id"], True, row["user_id"]
    envelope = await open_envelope(services.reader, call, original_body(transcript), WIRES[transcript.outline.wire])
    call.model = row["model"]
    call.upstream = config.upstream_for(call.model)
    return call, *await read_request(services.reader, services.catalog, call, envelope)


async def preview(services: Services, row: Json, mode: str, budget: str, collection: str) -> tuple[Rewrite, Call]:
    """With no budget or collection given, those that the request had."""
    if (stored := await read_transcript(services.database, row["request_id"])) is None:
        raise ClientError("No prompt is stored for this request, so it cannot be previewed.", "no_content", status=409)
    call, request, profile = await read_again(services, row, stored[0])
    call.mode, call.mode_source = services.config.modes[mode].name, "the preview"
    call.budget = whole_number("budget", budget) or row["budget"]
    search = Searched.read(stored[0].outline.decisions)
    searched = search.collections if search else []
    call.collections = tuple(filter(None, map(str.strip, printable(collection).split(",")))) or tuple(searched) or None
    call.filter = parse_filter(search.filter or ()) if search else ()
    return await services.rewriter.rewrite(call, request, profile), call


async def session_memory(services: Services, owner: Owner) -> Json:
    """The summary, the record and exact facts as the latest prompt held them, the task state and the notes.

    If that prompt held no summary, the latest one stored.
    """
    database, blocks, covers, record = services.database, {}, None, ""
    served = await queries.list_requests(database, replace(owner.filter, status="ok"), _LATEST_SEARCHED)
    stored = None
    for row in served:
        if stored := await read_transcript(database, row["request_id"]):
            found = await compute(True, fates, stored[0])
            parts = [part for fate in found for part in parts_of(fate)]
            blocks = {part.layer: part.text for part in parts if part.layer}
            record = "\n".join(part.text for part in parts if part.layer == Recorded.entry)
            summarised = Summarised.read(stored[0].outline.decisions)
            covers = summarised and summarised.covers
            break
    written = await conversations.latest_summaries(database, owner, _LATEST_SEARCHED)
    summary = {**written[0], "in_prompt": False} if written else None
    if "summary" in blocks:
        used = next((each for each in written if each["end"] == covers), {})
        summary = {**used, "text": "\n".join(_content(blocks["summary"])), "in_prompt": True}
    current = await current_summary(database, owner) if written else None
    if summary and current and current.edit:
        summary |= {"text": current.text, "edit": current.edit, "in_prompt": summary["text"] == current.text}
    state = session_view(await services.sessions.newest(*owner))
    sent = blocks.get("notes", "") if stored else None
    latest = served[0] if served else None
    state["notes_not_sent"] = await compute(True, notes_not_sent, services.config, state["notes"], latest, sent)
    quoted = {"record": _content(record), "facts": _content(blocks.get("facts", ""))}
    return {"summary": summary and with_iso_times(summary), **quoted, **state}


async def remove_note(services: Services, owner: Owner, text: str) -> SessionState:
    """By its text, not its place, which another operator may have changed. A form alters line ends."""

    def change(state: SessionState) -> SessionState:
        left = tuple(note for note in state.notes if note.splitlines() != text.splitlines())
        if left == state.notes:
            raise ClientError("The session has no such note.", "note_not_found", status=404)
        return msgspec.structs.replace(state, notes=left)

    return await services.sessions.change(*owner, change)


async def erase(services: Services, tenant: str | None, session: str | None = None) -> int:
    """Deletes a session, or with none named the whole tenant. Returns how many requests went."""
    database = services.database
    async with erasing(services):
        if session is None:
            return await deletion.delete_tenant(database, await conversations.find_tenant(database, tenant or ""))
        return await deletion.delete_session(database, *await conversations.find_owner(database, session, tenant))


def _content(block: str) -> list[str]:
    lines = block.splitlines()
    return lines[1:] if lines and lines[0].endswith((":", "：")) else lines
