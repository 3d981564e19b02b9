"""The last touches to an assembled prompt: request fields, cache markers, warnings, and the log's account."""

import re
from dataclasses import dataclass, field

import msgspec

from gateway.call import Call
from gateway.upstream import thinking
from gateway.upstream.catalog import GUESS, Profile
from middleware.history.request import Envelope
from middleware.layers.decisions import Decision, Decisions, Free, LayerTokens, Marked, ModelWindow
from middleware.rewrite.client_markers import keep_client_markers
from middleware.rewrite.markers import cache_key, place_markers
from middleware.rewrite.plan import Plan
from middleware.rewrite.prompt import Prompt
from middleware.rewrite.recurrence import Outlook, Recurrence
from middleware.routing.modes import Mode

# Below this, a wrong guess at the window is too unlikely to matter to be worth a warning.
_GUESS_MATTERS_FROM = 4000
SAMPLING_FIELDS = ("temperature", "top_p")
_THINKING_FIELDS = ("thinking", "reasoning", "reasoning_effort", "enable_thinking")
_THINKING_IS_OFF = re.compile(rb'\A(?:null|false|\{\s*\})\Z|"(?:none|disabled)"|"enabled":\s*false')


@dataclass(frozen=True, slots=True)
class Forwarded:
    """What this process remembers of the prompts that it has sent."""

    recurrence: Recurrence = field(default_factory=Recurrence)
    bindings: thinking.Bindings = field(default_factory=thinking.Bindings)


def finish(
    call: Call, plan: Plan, prompt: Prompt, profile: Profile, decisions: list[Decision], forwarded: Forwarded
) -> Decisions:
    request, scene = plan.request, plan.scene
    if profile.takes_cache_key and prompt.shape and "prompt_cache_key" not in request.envelope.fields:
        prompt.fields["prompt_cache_key"] = cache_key(request, profile.prices)
    if profile.stale_thinking == "drop_block" and thinking.can_ask_to_drop(prompt):
        thinking.ask_to_drop(prompt)
    elif profile.stale_thinking and forwarded.bindings.remove_stale(prompt, remember=not call.dry_run):
        call.warn("thinking blocks bound to an earlier history were left out")
    if request.client_marked:
        decisions.append(Marked(keep_client_markers(prompt, profile.prices, may_add=profile.markers != "none")))
    elif profile.markers != "none":
        client = (call.tenant, call.upstream.name, call.model, call.mode, call.budget)
        outlook = forwarded.recurrence.outlook(prompt, client, profile.prices, call.created_at, not call.dry_run)
        if plan.mode.recent.exact and scene.has_dropped:
            outlook = Outlook(outlook.head, 0)
        decisions.append(Marked(place_markers(prompt, profile.markers, profile.prices, outlook)))

    for name, made in scene.decisions.items():
        decisions.append(made if isinstance(made, Decision) else Free(name, made))
    fixed = request.head_tokens
    used = {block.layer: block.tokens for block in prompt.blocks}
    tokens = LayerTokens({"system": fixed, "recent": prompt.tokens - fixed - sum(used.values()), **used})
    decided = Decisions((*decisions, ModelWindow(profile.window, profile.window_source, profile.margin), tokens))

    for warning in (*prompt.warnings, *decided.warnings()):
        call.warn(warning)
    if profile.window_source == GUESS and not plan.terms.budget and prompt.tokens > _GUESS_MATTERS_FROM:
        call.warn(f"the window of this model is a guess ({profile.window} tokens); set it under `models`")
    if scene.gathered.notes and request.envelope.history_is_upstream:
        call.warn("the session's notes were left out, since the history is held upstream")
    return decided


def apply_sampling(call: Call, mode: Mode, prompt: Prompt, profile: Profile) -> None:
    """Only where the model takes them, the client set none, and no thinking is asked for."""
    sampling, envelope = mode.definition.sampling, prompt.request.envelope
    if (sampling.temperature is None and sampling.top_p is None) or not profile.takes_sampling:
        return
    if all(envelope.get(name) is None for name in SAMPLING_FIELDS) and not _asks_for_thinking(envelope):
        chosen = [(name, value) for name, value in msgspec.structs.asdict(sampling).items() if value is not None]
        prompt.fields.update(chosen[:1] if "claude" in call.model else chosen)  # Claude refuses the two together


def _asks_for_thinking(envelope: Envelope) -> bool:
    return any(not _THINKING_IS_OFF.search(envelope.fields.get(name, b"null")) for name in _THINKING_FIELDS)
