"""Asks a model to choose a mode when the signals are unsure. Its answer is stored, so a retry gets the same."""

from gateway.memory.jobs import Jobs
from gateway.memory.permit import Permit
from gateway.store.memos import Address
from gateway.upstream.model_calls import Models, Question
from gateway.upstream.own_client import CallFailed
from middleware.codec import fingerprint
from middleware.memory.transcript import transcript
from middleware.routing.modes import normalise
from middleware.text.quoting import quoted

KIND = "route"
_WAIT = 1.0


async def classify(jobs: Jobs, models: Models, permit: Permit, candidates: tuple[str, ...]) -> str | None:
    """One of `candidates`, or None for the default."""
    call, conversation = permit.call, permit.request.conversation
    config, end = call.config, conversation.current_turn + 1
    routing = config.settings.routing
    names = list(dict.fromkeys((*candidates, routing.default)))
    choices = "\n".join(f"{name}: {config.modes[name].definition.description}" for name in names)
    instruction = f"Which context best serves the last user message? Reply with one name only.\n{choices}"
    turns = "\n".join(text for text, _ in transcript(conversation, max(end - 4, conversation.lead), end, 300))
    model = None if routing.classifier == "same" else routing.classifier

    def parse(text: str) -> str:
        if (name := normalise(text.strip("`'\". \n"))) not in names:
            raise CallFailed("the reply names no offered mode")
        return name

    question = Question(KIND, instruction, quoted("turns", turns), 20, model, timeout=10)
    variant = fingerprint(repr((KIND, model or call.model, names)).encode())[:8].hex()
    address = Address(KIND, variant, conversation.chain[end])
    if (found := await jobs.find(call, variant, [address.key])) is None and models.may_ask(call, model):
        if jobs.is_due(call, address) and await permit.to_call():
            jobs.start(call, address, lambda: models.ask(call, question, parse))
        await jobs.wait(call, address, _WAIT)
        found = await jobs.find(call, variant, [address.key])
    return found[1] if found and found[1] in candidates else None
