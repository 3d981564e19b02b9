"""The second half of a rewrite: fill the planned prompt with its layers, within the budget."""

from dataclasses import replace
from itertools import pairwise

import msgspec

from middleware.codec import fingerprint
from middleware.cuts import reduce
from middleware.cuts.pins import ANSWERED, REPLY
from middleware.cuts.policy import Policy
from middleware.cuts.sliding import Sliding
from middleware.layers import BUILT_IN
from middleware.layers.base import JOIN_TOKENS, Block, Layer
from middleware.layers.decisions import Skipped
from middleware.layers.needs import Summary
from middleware.rewrite.budget import MIN_REPLY_TOKENS
from middleware.rewrite.plan import JSON_REMINDER, Plan, carried
from middleware.rewrite.prompt import Prompt
from middleware.rewrite.savings import lasting_shape
from middleware.wire.base import SEPARATOR
from middleware.wire.message import Bulky, Message

# With tools on offer, this turn's additions leave room for the loop that may follow.
_TOOL_LOOP_SHARE = 0.15
_SMALLEST_TOOL_RESULT = 100
_READING_ORDER = {kind.name: place for place, kind in enumerate(BUILT_IN)}


def assemble(plan: Plan) -> Prompt:
    conversation = plan.request.conversation
    if (policy := plan.policy) is None:
        return Prompt.untouched(plan.request)
    prompt = _history(plan, policy, plan.scene.carried)
    standing = _standing_text(plan)
    answered: set[int] = set()
    reserved = sum(block.tokens for block in standing)
    if prompt.tokens + reserved > plan.budget and prompt.carried:
        kept = carried(plan.request, policy.pinned, prompt.start, thrifty=True)
        answered = {conversation.turn_of(index) for index, reason in kept.items() if reason == REPLY}
        prompt = _history(plan, policy, {index: reason for index, reason in kept.items() if reason != REPLY})
    _shorten_oversized_results(plan, prompt)
    if prompt.tokens > plan.budget:
        prompt.warnings.append(f"required content is {prompt.tokens} tokens, over the budget of {plan.budget}")
    if conversation.turns:
        _add_layers(plan, prompt, standing)
    _restore_alternation(prompt, answered, plan.budget)
    return prompt


def _history(plan: Plan, policy: Policy, kept: dict[int, str]) -> Prompt:
    request, window = plan.request, plan.scene.window
    conversation = request.conversation
    tokens = request.tokens - conversation.tokens(conversation.lead, window.start)
    tokens += sum(conversation.messages[index].tokens for index in kept)
    prompt = Prompt(request, window.start, tokens, window.cause, kept)
    for index, (message, reason) in policy.forms(window).items():
        if index in kept or index >= window.start:
            prompt.edit(index, message, reason)
    if window.edge > conversation.lead:
        prompt.shape = f"{window.start - conversation.lead}-{window.edge - conversation.lead}"
        prompt.shape += f"@{window.head.seen - conversation.lead}" if window.head else ""
    return prompt


def _standing_text(plan: Plan) -> list[Block]:
    texts = {"instruction": plan.instruction}
    if plan.needs_json_reminder and plan.scene.window.edge > plan.request.conversation.lead:
        texts["format"] = JSON_REMINDER
    count = plan.request.conversation.tokenizer.count
    return [Block(name, text, count(text) + JOIN_TOKENS) for name, text in texts.items() if text]


def _shorten_oversized_results(plan: Plan, prompt: Prompt) -> None:
    window = plan.terms.window
    reply = min(max(plan.request.envelope.reply_tokens, MIN_REPLY_TOKENS), window - plan.budget)
    if prompt.tokens <= window - reply:
        return
    conversation = plan.request.conversation
    results = [index for index in prompt.indexes() if conversation.is_result(index)]
    results.sort(key=lambda index: prompt.message(index).tokens)
    room = plan.budget - prompt.tokens + sum(prompt.message(index).tokens for index in results)
    for done, index in enumerate(results):
        message, fair = prompt.message(index), max(room // (len(results) - done), _SMALLEST_TOOL_RESULT)
        if message.tokens > fair and (shorter := reduce.both_ends(conversation, message, fair)) is not message:
            prompt.edit(index, shorter, "shortened: too large for the model's window")
            prompt.warnings.append(f"a tool result of {message.tokens} tokens was shortened to fit the window")
        room -= prompt.message(index).tokens


def _add_layers(plan: Plan, prompt: Prompt, standing: list[Block]) -> None:
    conversation, scene = plan.request.conversation, plan.scene
    turn = conversation.current_turn
    left = plan.budget - prompt.tokens
    placed: dict[str, list[Block]] = {"system": [], "memory": [], "turn": []}
    for block in standing:
        if block.layer == "format":
            place = "memory"
        elif block.tokens > left:
            continue
        else:
            place = "turn" if plan.mode.instruction_per_turn else "system" if conversation.lead else "memory"
        placed[place].append(block)
        left -= block.tokens

    # Sized as at the turn's start, this turn's additions stay the same while its tool chain grows.
    chain = conversation.tokens(max(turn + 1, scene.window.edge), len(conversation))
    may_loop = plan.request.envelope.has_tools
    for layer, granted in sorted(plan.shares, key=_memory_first):
        if layer.from_history and not (scene.has_dropped if layer.place == "memory" else scene.has_cut):
            continue
        if layer.place == "memory":
            limit = min(granted, left)
        else:
            own = (plan.terms.whole_until is not None and layer.roomy) or layer.limit
            spare = left + chain
            headroom = (
                max(int(plan.budget * _TOOL_LOOP_SHARE), spare // 2 if layer.from_history else 0) if may_loop else 0
            )
            limit = min(own, spare - headroom)
        made = layer.render(scene, limit) if limit > 0 else None
        while made is not None and made.tokens > left > 0 and limit > 0 and layer.place == "turn":
            # It gives way by halves, so that the prefix moves only a few times however long the chain gets.
            made = layer.render(scene, limit := min(limit, made.tokens) // 2)
        if made is not None and made.tokens <= min(limit, left):
            placed[layer.place].append(made)
            left -= made.tokens
        elif made is not None:
            scene.decisions[layer.name] = Skipped(layer.name, "gave way to the budget")

    if placed["system"]:
        _attach(plan, prompt, conversation.lead - 1, placed["system"], after=True)
    # Where both join one message, what is attached last stands first, and the record has to stay cached.
    for place in ("turn", "memory") if any(block.parts for block in placed["memory"]) else ("memory", "turn"):
        if placed[place] and place == "turn":
            _attach(plan, prompt, turn, placed[place], after=False, remember=False)
            prompt.volatile = turn
        elif placed[place]:
            host = conversation.turn_of(prompt.start)
            host = host if conversation.opens_turn(host) else conversation.turns[0]
            _attach(plan, prompt, host, placed[place], after=host < prompt.start, remember=host != prompt.volatile)
            prompt.shape += _memory_shape(plan, prompt, host, placed[place])
    prompt.blocks = [block for blocks in placed.values() for block in blocks]


def _memory_first(item: tuple[Layer, int]) -> tuple[bool, bool]:
    """Memory has its room reserved, and must not shrink because one turn added a lot. The rest leans on the record."""
    return item[0].place != "memory", not item[0].grows


def _attach(plan: Plan, prompt: Prompt, index: int, blocks: list[Block], after: bool, remember: bool = True) -> None:
    """Blocks join an existing message: strict templates refuse a second system or user message."""
    conversation, host = plan.request.conversation, prompt.message(index)
    blocks.sort(key=lambda block: _READING_ORDER.get(block.layer, len(_READING_ORDER)))

    def merged() -> tuple[Message, int | None]:
        wire, record_end = conversation.wire, None
        if growing := [place for place, block in enumerate(blocks) if block.parts]:
            parts = [block.parts or (block.text,) for block in blocks]
            data, first = wire.with_parts(host.data(), [text for texts in parts for text in texts], after)
            record_end = first + sum(map(len, parts[: growing[-1] + 1])) - 1
        else:
            text = SEPARATOR.join(block.text for block in blocks)
            data = wire.with_text(host.data(), *(("", text) if after else (text, "")))
        message = reduce.edited(conversation, data, host.tokens + sum(block.tokens for block in blocks))
        return Bulky(message, wire.read) if growing else message, record_end

    slot, key = ("host", host.role), (host.id, conversation.wire, after, *blocks)
    message, record_end = plan.scene.kept(slot, key, merged, lambda made: made[0].size) if remember else merged()
    prompt.edit(index, message, "carries " + ", ".join(block.layer for block in blocks))
    if record_end is not None:
        prompt.record_end = index, record_end


def _memory_shape(plan: Plan, prompt: Prompt, host: int, blocks: list[Block]) -> str:
    conversation = plan.request.conversation

    def compute() -> str:
        texts = [block.text or "\n".join(block.parts) for block in blocks]
        shape = ":" + fingerprint(*[text.encode("utf-8", "replace") for text in texts])[:6].hex()
        before = [index for index in prompt.carried if index <= host]
        tokens = sum(conversation.messages[index].tokens for index in before)
        opening = [conversation.messages[index].digest for index in before]
        for block in blocks:
            tokens += block.tokens
            opening.append((block.parts or (block.text,))[0].encode("utf-8", "replace"))
            if block.parts:
                return shape + lasting_shape(fingerprint(*opening), tokens)
        return shape

    return plan.scene.kept("shape", (plan.scene.key(host), *prompt.carried, *blocks), compute, len)


def _restore_alternation(prompt: Prompt, answered: set[int], budget: int) -> None:
    """Where dropping made two user messages neighbours, they become one."""
    conversation = prompt.request.conversation
    if not prompt.carried:
        return
    spoken = [index for index in (*prompt.carried, prompt.start) if conversation.messages[index].role != "system"]
    for first, second in pairwise(spoken):
        roles = [message.role for message in conversation.messages[first : second + 1]]
        if roles[0] == roles[-1] == "user" and "assistant" in roles:
            one, two = prompt.message(first), prompt.message(second)
            data, tokens = one.data(), one.tokens + two.tokens
            if first in answered:
                note = conversation.tokenizer.count(ANSWERED) + JOIN_TOKENS
                if not prompt.tokens <= budget < prompt.tokens + note:
                    data, tokens = conversation.wire.with_text(data, after=ANSWERED), tokens + note
            data = conversation.wire.merge(data, two.data())
            prompt.edit(second, reduce.edited(conversation, data, tokens), f"carries message {first}")
            prompt.edit(first, None, f"merged into message {second}, so that roles alternate")


def opening(plan: Plan, end: int, summary: Summary | None) -> Prompt | None:
    """The prompt as it was before the cut at `end`, less that turn's additions, for a summary call to repeat."""
    request, scene, policy = plan.request, plan.scene, plan.policy
    if not isinstance(policy, Sliding) or scene.gathered.cleared or not request.conversation.opens_turn(end):
        return None
    window = scene.window.before(end, request.conversation.lead)
    then = replace(
        scene,
        window=window,
        gathered=msgspec.structs.replace(scene.gathered, summary=summary),
        carried=carried(request, policy.pinned, window.start),
        decisions={},
        quoted={},
        other_shelf=plan.shelf_before.copy(),
    )
    memory = tuple(item for item in plan.shares if item[0].place == "memory")
    instruction = "" if plan.mode.instruction_per_turn else plan.instruction
    roomy = replace(plan.terms, window=4 * request.tokens + plan.terms.window)
    return assemble(replace(plan, scene=then, shares=memory, instruction=instruction, terms=roomy, budget=roomy.window))
