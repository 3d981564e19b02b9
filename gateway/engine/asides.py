"""Lets a client's own requests through."""

from gateway.call import Call
from gateway.engine.defaults import default_budget
from gateway.upstream.catalog import Profile
from middleware.history.asides import Aside
from middleware.history.request import Request
from middleware.rewrite.budget import MIN_REPLY_TOKENS, ceiling
from middleware.rewrite.prompt import Prompt
from middleware.rewrite.result import Rewrite
from middleware.routing.modes import AUTO, Mode


def passed_whole(call: Call, request: Request, profile: Profile, mode: Mode, aside: Aside) -> Rewrite | None:
    """None for one that is rewritten like any other."""
    window, reply, budget = profile.usable_window, request.envelope.reply_tokens, call.budget or default_budget(call)
    if aside is Aside.COMPACTION:
        # What its summary misses is lost for good, so no budget applies.
        if request.tokens > max(window - max(reply, MIN_REPLY_TOKENS), ceiling(window, reply)):
            call.warn(f"{aside.value} is too long for the model's window, so its summary will lack what was cut")
            return None
        if budget and request.tokens > budget:
            call.warn(f"{aside.value} went whole, over the budget of {budget}")
    elif request.tokens > min(ceiling(window, reply), budget or window) or request.conversation.results:
        return None  # it repeats the conversation, and shares the cached prefix only if it is cut alike
    return Rewrite(Prompt.untouched(request), "full" if mode.name == AUTO else mode.name, aside.value)
