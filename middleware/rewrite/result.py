"""What a rewrite comes to."""

from dataclasses import dataclass

from middleware.codec import Json
from middleware.layers.decisions import Decisions
from middleware.rewrite.plan import CLEARED, Plan
from middleware.rewrite.prompt import Prompt
from middleware.routing.router import Route

_OUTGREW = "outgrew the budget"


@dataclass(frozen=True, slots=True)
class Rewrite:
    prompt: Prompt
    #: The mode applied.
    mode: str
    reason: str
    budget: int | None = None
    decided: Decisions = Decisions()
    #: The client itself changed the history since its previous request.
    client_rewrote: bool = False
    #: The mode forbids any change, even after an overflow error.
    untouchable: bool = False
    #: The client made it for its own ends, as for a title, so it is no part of the session's timeline.
    is_side_request: bool = False

    @property
    def decisions(self) -> Json:
        """As the log holds them."""
        return self.decided.logged()


def applied_mode(plan: Plan, prompt: Prompt, route: Route, inferred: bool) -> tuple[str, str]:
    """The mode to report, and the reason for it."""
    mode = route.mode
    was_cut = plan.scene.window.edge > plan.request.conversation.lead
    if prompt.cause == CLEARED:
        return mode.name, f"{'auto' if inferred else route.reason}: the history was {CLEARED}"
    if was_cut and mode.definition.becomes:
        return mode.definition.becomes, f"{route.reason}; {mode.name} {_OUTGREW}"
    if inferred and not was_cut and not mode.instruction_per_turn and route.whole_until:
        return "full", "auto: the history is under the threshold"
    return mode.name, f"auto: {route.reason}" if inferred else route.reason


def outgrew(reason: str) -> bool:
    """Whether a mode with this reason came about by itself, as the history grew."""
    return reason.startswith("auto") or _OUTGREW in reason
