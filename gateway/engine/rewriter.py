"""One request's way from its messages to the prompt to forward: route, gather, assemble, mark."""

from gateway.background import compute, describe, logger
from gateway.call import Call
from gateway.engine.defaults import default_budget, named_mode
from gateway.engine.finishing import apply_sampling, finish
from gateway.knowledge.service import Knowledge
from gateway.memory.classifier import classify
from gateway.memory.jobs import Jobs
from gateway.memory.summaries import gather_summary
from gateway.memory.task_states import TaskStates
from gateway.store.sessions import EMPTY, Sessions, SessionState
from gateway.upstream.catalog import Profile
from gateway.upstream.model_calls import Models
from middleware.cache import MIB, ByteCache
from middleware.codec import Json
from middleware.history.continuity import Continuity
from middleware.history.request import Request
from middleware.layers.scene import Derived, Gathered
from middleware.rewrite.assemble import assemble
from middleware.rewrite.budget import ceiling
from middleware.rewrite.plan import CLEARED, Plan, Terms, make_plan
from middleware.rewrite.prompt import Prompt
from middleware.rewrite.result import Rewrite
from middleware.routing.modes import AUTO, Mode
from middleware.routing.router import Route, last_topic_switch, opens_new_topic


class Rewriter:
    def __init__(self, jobs: Jobs, models: Models, knowledge: Knowledge, sessions: Sessions | None = None) -> None:
        self._jobs = jobs
        self._models = models
        self._knowledge = knowledge
        self._sessions = sessions
        self._tasks = TaskStates(jobs, models)
        self._continuity = Continuity()
        self._derived: Derived = ByteCache(48 * MIB)

    async def rewrite(self, call: Call, request: Request, profile: Profile) -> Rewrite:
        """Fails open: whatever goes wrong here, the request goes on as it came."""
        session = await self._session(call)
        mode, reason = named_mode(call, session)
        if mode.definition.untouched:
            return Rewrite(Prompt.untouched(request), mode.name, reason, untouchable=True)
        try:
            return await self._rewrite(call, request, profile, session, Route(mode, reason))
        except Exception as error:
            logger.exception("The rewrite of request %s failed", call.request_id)
            call.warn(f"the rewrite failed, so the request went as it came: {describe(error)}")
            return Rewrite(Prompt.untouched(request), "off", "the rewrite failed")

    async def _rewrite(
        self, call: Call, request: Request, profile: Profile, session: SessionState, route: Route
    ) -> Rewrite:
        conversation, settings = request.conversation, call.config.settings
        decisions: Json = {}
        gathered = Gathered(notes=session.notes)
        budget = call.budget or default_budget(call)
        if route.mode.name == AUTO:
            spoken = await compute(call.heavy, call.config.router.spoken, conversation)
            route = spoken or route
        await self._gather_for_turn(call, request, route.mode, session, gathered, decisions)
        inferred = route.mode.name == AUTO
        if inferred:
            room = min(ceiling(profile.usable_window, request.envelope.reply_tokens), budget or profile.window)
            route = await self._infer(call, request, profile, gathered, room - request.overhead)
            decisions["signals"] = route.signals
            if route.mode.name == "rag" and not gathered.collections:  # a rule chose it, so it has its default
                await self._knowledge.gather(call, conversation, route.mode, gathered, decisions)

        terms = Terms(profile.usable_window, budget, profile.prices, settings.pins, route.whole_until)
        plan = await compute(call.heavy, make_plan, request, route.mode, terms, gathered, self._derived)
        if inferred and gathered.passages and not (route.mode.instruction_per_turn or plan.scene.has_dropped):
            gathered.passages = ()  # too weak a match to touch a request that would otherwise go as it came
            decisions["passages"]["skipped"] = "no match reached routing.knowledge_match"
        rewrites = self._continuity.rewrites_in_a_row(conversation, remember=not call.dry_run)
        if rewrites > 1:
            call.warn("the client trims its own history, which defeats the prefix cache and summaries")
        await self._gather_for_window(call, plan, decisions, may_summarise=rewrites < 2)
        prompt = await compute(call.heavy, assemble, plan)

        name, reason = _applied(plan, prompt, route, inferred)
        if request.envelope.history_is_upstream:
            reason += "; the history is held upstream, so only this turn's context is added"
        if name == route.mode.name:
            apply_sampling(call, route.mode, prompt, profile)
        finish(call, plan, prompt, profile, decisions)
        return Rewrite(prompt, name, reason, plan.budget, decisions, rewrites)

    async def _session(self, call: Call) -> SessionState:
        if not (self._sessions and call.session_id and call.session_is_ours):
            return EMPTY
        session = await self._sessions.for_request(call, call.session_id)
        if call.mode and call.mode != session.mode and not call.dry_run:
            if not call.config.modes[call.mode].definition.untouched:
                await self._sessions.remember(call, call.session_id, mode=call.mode)
        return session

    async def _gather_for_turn(
        self,
        call: Call,
        request: Request,
        mode: Mode,
        session: SessionState,
        gathered: Gathered,
        decisions: Json,
    ) -> None:
        """What does not depend on the cut, and what `auto` routes by."""
        conversation, settings = request.conversation, call.config.settings
        inferred, tracks_tasks = mode.name == AUTO, mode.layer("task") is not None
        await self._knowledge.gather(call, conversation, mode, gathered, decisions)
        if tracks_tasks or (inferred and (settings.tasks.declared or session.task_values)):
            remote = request.envelope.history_is_upstream
            derived = None if remote else await self._tasks.gather(call, conversation, always=tracks_tasks)
            if self._sessions and call.session_id and derived != session.task and not call.calls_nothing:
                cleared: Json = {"task_values": {}} if derived and derived.ended else {}
                await self._sessions.remember(call, call.session_id, task=derived, **cleared)
            gathered.task = session.overriding(derived)
        if conversation.turns and (gathered.collections or gathered.task):
            gathered.new_topic = opens_new_topic(conversation, conversation.current_turn)
            if gathered.task and gathered.task.status == "active" and gathered.task.end > conversation.current_turn:
                gathered.new_topic = False  # the extractor has read this turn, and it is part of the task
        if settings.routing.clear_on_topic_switch:
            gathered.cleared = await compute(call.heavy, last_topic_switch, conversation)
        if gathered.new_topic or (gathered.cleared and gathered.cleared == conversation.current_turn):
            decisions["topic"] = {"switch": True}

    async def _infer(self, call: Call, request: Request, profile: Profile, gathered: Gathered, room: int) -> Route:
        router, conversation = call.config.router, request.conversation
        route = router.route(conversation, gathered, profile.prices, room)
        if route.unsure and call.config.settings.routing.classifier:
            if choice := await classify(self._jobs, self._models, call, conversation, route.unsure):
                return router.route(conversation, gathered, profile.prices, room, choice)
        return route

    async def _gather_for_window(self, call: Call, plan: Plan, decisions: Json, may_summarise: bool) -> None:
        scene = plan.scene
        if not (scene.has_dropped or scene.window.upcoming):
            return
        await self._knowledge.compare_old_turns(call, plan)
        room = next((tokens for layer, tokens in plan.shares if layer.name == "summary"), 0)
        if room:
            decisions["summary"] = await gather_summary(self._jobs, self._models, call, scene, room, may_summarise)


def _applied(plan: Plan, prompt: Prompt, route: Route, inferred: bool) -> tuple[str, str]:
    mode = route.mode
    was_cut = plan.scene.window.edge > plan.request.conversation.lead
    if prompt.cause == CLEARED:
        return mode.name, f"{'auto' if inferred else route.reason}: the history was {CLEARED}"
    if was_cut and mode.definition.becomes:
        return mode.definition.becomes, f"{route.reason}; {mode.name} outgrew the budget"
    if inferred and not was_cut and not mode.instruction_per_turn and route.whole_until:
        return "full", "auto: the history is under the threshold"
    return mode.name, f"auto: {route.reason}" if inferred else route.reason
