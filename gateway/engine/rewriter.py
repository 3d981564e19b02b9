"""One request's way from its messages to the prompt to forward: route, plan, gather, assemble, mark."""

from dataclasses import replace

from gateway.background import compute, describe, logger
from gateway.call import Call
from gateway.engine.asides import passed_whole
from gateway.engine.defaults import default_budget, named_collections, named_mode
from gateway.engine.finishing import Forwarded, apply_sampling, finish
from gateway.engine.gather import Gatherer, Sources
from gateway.upstream.catalog import Profile
from middleware.cache import DEFAULT_SIZES, ByteCache, CacheSizes
from middleware.history.asides import Aside, aside_of
from middleware.history.continuity import Continuity
from middleware.history.request import Request
from middleware.layers.decisions import Signals, TopicSwitch
from middleware.layers.needs import Brief, Gathered, SessionNeed
from middleware.layers.scene import Derived
from middleware.rewrite.assemble import assemble
from middleware.rewrite.budget import ceiling
from middleware.rewrite.plan import Terms, make_plan, without_weak_match
from middleware.rewrite.prompt import Prompt
from middleware.rewrite.result import Rewrite, applied_mode
from middleware.rewrite.warnings import uncuttable
from middleware.routing.modes import AUTO
from middleware.routing.router import Route, early_needs
from middleware.routing.topics import with_topic


class Rewriter:
    def __init__(self, sources: Sources, sizes: CacheSizes = DEFAULT_SIZES) -> None:
        self._sources = sources
        self._continuity = Continuity()
        self._forwarded = Forwarded()
        self._derived: Derived = ByteCache(sizes.texts * 3 // 8)

    async def rewrite(self, call: Call, request: Request, profile: Profile) -> Rewrite:
        """Fails open: whatever goes wrong here, the request goes on as it came."""
        aside = aside_of(request.conversation, call.headers)
        gatherer = Gatherer(self._sources, call, request, [], leaves_session=aside is not None)
        gathered = await gatherer.serve(
            [SessionNeed(call.session_id)] if call.session_id and call.session_is_ours else ()
        )
        mode, reason = named_mode(call, gathered.session_mode)
        if mode.definition.untouched:
            return Rewrite(Prompt.untouched(request), mode.name, reason, untouchable=True)
        if why := request.envelope.wire.why_untouchable(request.envelope.get):
            return Rewrite(Prompt.untouched(request), "off", why, untouchable=True)
        try:
            rewrite = aside and passed_whole(call, request, profile, mode, aside)
            rewrite = rewrite or await self._rewrite(gatherer, profile, Route(mode, reason), gathered)
            return replace(rewrite, is_side_request=True) if aside is Aside.SIDE else rewrite
        except Exception as error:
            logger.exception("The rewrite of request %s failed", call.request_id)
            call.warn(f"the rewrite failed, so the request went as it came: {describe(error)}")
            return Rewrite(Prompt.untouched(request), "off", "the rewrite failed")

    async def _rewrite(self, gatherer: Gatherer, profile: Profile, route: Route, gathered: Gathered) -> Rewrite:
        call, request, decisions = gatherer.call, gatherer.request, gatherer.decisions
        conversation, settings = request.conversation, call.config.settings
        budget = call.budget or default_budget(call)
        gatherer.permit.observe(self._continuity)
        if route.mode.name == AUTO:
            spoken = await compute(call.heavy, call.config.router.spoken, conversation)
            route = spoken or route

        expects_tasks = bool(settings.tasks.declared) or gathered.has_task_values
        brief = Brief(named_collections(call, route.mode), expects_tasks, call.user_id)
        gathered = await gatherer.serve(early_needs(route.mode, brief), gathered)
        gathered = await compute(call.heavy, with_topic, conversation, gathered, settings.routing.clear_on_topic_switch)
        if gathered.new_topic or 0 < gathered.cleared == conversation.current_turn:
            decisions.append(TopicSwitch(True))
        if inferred := route.mode.name == AUTO:
            route, gathered = await _infer(gatherer, profile, gathered, budget)

        by_meaning = settings.knowledge.embedding is not None and settings.knowledge.embedding.recall
        terms = Terms(
            profile.usable_window,
            budget,
            profile.prices_for_history(request),
            settings.pins,
            route.whole_until,
            by_meaning,
            gatherer.permit.habits.longest_head,
        )
        plan = gatherer.plan = await compute(call.heavy, make_plan, request, route.mode, terms, gathered, self._derived)
        plan = plan.given(await gatherer.serve(plan.needs, gathered))
        if inferred:
            plan, skipped = without_weak_match(plan)
            decisions += [skipped] if skipped else []
        prompt = await compute(call.heavy, assemble, plan)

        if warning := uncuttable(request):
            call.warn(warning)
        name, reason = applied_mode(plan, prompt, route, inferred)
        if request.envelope.history_is_upstream:
            reason += "; the history is held upstream, so only this turn's context is added"
        if name == route.mode.name:
            apply_sampling(call, route.mode, prompt, profile)
        decided = finish(call, plan, prompt, profile, decisions, self._forwarded)
        return Rewrite(prompt, name, reason, plan.budget, decided, gatherer.permit.habits.changed)


async def _infer(
    gatherer: Gatherer, profile: Profile, gathered: Gathered, budget: int | None
) -> tuple[Route, Gathered]:
    """The mode that `auto` chooses. It chooses again if it had to ask the classifier."""
    request, router = gatherer.request, gatherer.call.config.router
    room = (
        min(ceiling(profile.usable_window, request.envelope.reply_tokens), budget or profile.window) - request.overhead
    )
    route = router.route(request.conversation, gathered, profile.prices_for_history(request), room)
    gathered = await gatherer.serve(route.needs, gathered)
    if gathered.choice:
        route = router.route(request.conversation, gathered, profile.prices_for_history(request), room)
    gatherer.decisions.append(Signals(route.signals))
    return route, gathered
