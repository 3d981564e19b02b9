"""The last touches to an assembled prompt: request fields, cache markers, warnings, and the log's account."""

import msgspec

from gateway.call import Call
from gateway.upstream.catalog import GUESS, Profile
from middleware.codec import fingerprint
from middleware.layers.decisions import Decision, Decisions, Free, LayerTokens, Marked, ModelWindow
from middleware.rewrite.markers import place_markers
from middleware.rewrite.plan import Plan
from middleware.rewrite.prompt import Prompt
from middleware.routing.modes import Mode

# Below this, a wrong guess at the window is too unlikely to matter to be worth a warning.
_GUESS_MATTERS_FROM = 4000


def finish(call: Call, plan: Plan, prompt: Prompt, profile: Profile, decisions: list[Decision]) -> Decisions:
    request, scene = plan.request, plan.scene
    conversation = request.conversation
    if profile.takes_cache_key and prompt.rewritten and "prompt_cache_key" not in request.envelope.fields:
        opening = conversation.chain[min(conversation.lead + 1, len(conversation))]
        prompt.fields["prompt_cache_key"] = fingerprint(b"cache key", opening).hex()
    if profile.markers != "none":
        slides = plan.mode.recent.exact and scene.has_dropped
        decisions.append(Marked(place_markers(prompt, profile.markers, profile.prices, slides)))

    for name, made in scene.decisions.items():
        decisions.append(made if isinstance(made, Decision) else Free(name, made))
    fixed = request.overhead + conversation.totals[conversation.lead]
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
    """Only where the model takes them and the client set none."""
    sampling, sent = mode.definition.sampling, prompt.request.envelope.fields
    if (sampling.temperature is None and sampling.top_p is None) or not profile.takes_sampling:
        return
    if all(sent.get(name, b"null") == b"null" for name in ("temperature", "top_p")):
        chosen = [(name, value) for name, value in msgspec.structs.asdict(sampling).items() if value is not None]
        prompt.fields.update(chosen[:1] if "claude" in call.model else chosen)  # Claude refuses the two together
