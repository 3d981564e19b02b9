"""What one mode did over all the cases, and the figures that come of it."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from gateway.evaluation.measures import Bill, facts_kept
from gateway.evaluation.scoring import interval, mean
from gateway.evaluation.slots import SlotCheck
from middleware.codec import Json
from middleware.rewrite.prompt import Prompt

_FIGURE = re.compile(r"(?<=is )\d+(?= tokens)|(?<=result of )\d+")
_WARNINGS_SHOWN = 3


@dataclass
class Scored:
    """One question, labelled turn or unlabelled run."""

    case: str
    category: str
    question: str
    expected: str
    kept: float | None
    tokens: int
    #: The mode applied, which `auto` chooses.
    applied: str
    #: Whether a passage that the case rules out was in the prompt.
    wrong_passage: bool | None = None
    answer: str | None = None
    score: float | None = None
    #: Why the upstream gave no answer.
    refusal: str | None = None
    #: Whether a judge gave the score, and why not if one was asked.
    judged: bool = False
    no_verdict: str | None = None


@dataclass
class Tally:
    mode: str
    budget: int | None = None
    bills: list[Bill] = field(default_factory=list)
    items: list[Scored] = field(default_factory=list)
    slots: list[SlotCheck] = field(default_factory=list)
    #: Turns by (labelled as a switch, taken for one).
    switches: Counter[tuple[bool, bool]] = field(default_factory=Counter)
    warnings: Counter[str] = field(default_factory=Counter)
    facts: int = 0
    facts_kept: int = 0
    largest: int = 0

    def note_request(self, prompt: Prompt, warnings: list[str]) -> None:
        self.largest = max(self.largest, prompt.tokens)
        self.warnings.update(_FIGURE.sub("N", warning) for warning in warnings)

    def close_conversation(self, bill: Bill, last: Prompt) -> None:
        kept, stated = facts_kept(last)
        self.facts_kept += kept
        self.facts += stated
        self.bills.append(bill)

    def traffic(self) -> Json:
        """Costs are in uncached input tokens, each conversation's at its own model's prices."""
        bills = self.bills
        tokens, cost = sum(bill.forwarded.tokens for bill in bills), sum(bill.cost for bill in bills)
        priced = all(bill.prices.dollars for bill in bills)
        weights = [(priced and bill.prices.dollars) or 1.0 for bill in bills]
        paid = sum(weight * bill.cost for weight, bill in zip(weights, bills, strict=True))
        untouched = sum(weight * bill.untouched.cost for weight, bill in zip(weights, bills, strict=True))
        return {
            "mode": self.mode,
            "requests": sum(bill.requests for bill in bills),
            "tokens": tokens,
            "untouched_tokens": sum(bill.untouched.tokens for bill in bills),
            "largest_prompt": self.largest,
            "cache_reuse": _share(sum(bill.forwarded.cached for bill in bills), tokens),
            "cost": round(cost),
            "own_calls_cost": round(sum(bill.own_cost for bill in bills)),
            "dollars": paid if priced else None,
            "bill": _share(paid, untouched),
            "facts": self.facts,
            "facts_kept": _share(self.facts_kept, self.facts),
            "warnings": dict(self.warnings.most_common(_WARNINGS_SHOWN)),
        }

    def quality(self) -> Json:
        items, tokens = self.items, mean(item.tokens for item in self.items)
        categories = defaultdict(list)
        for item in items:
            categories[item.category].append(item)
        return {
            **_scores(items),
            "prompt_tokens": tokens,
            "budget_use": tokens / self.budget if tokens and self.budget else None,
            "wrong_passages": mean(item.wrong_passage for item in items),
            "asked": sum(item.answer is not None or item.refusal is not None for item in items),
            "refused": sum(item.refusal is not None for item in items),
            "task_state": self._task_state(),
            "categories": {name: _scores(categories[name]) for name in sorted(categories) if name},
        }

    def topics(self) -> Json | None:
        if not (turns := self.switches):
            return None
        found, false, missed = turns[True, True], turns[False, True], turns[True, False]
        return {
            "turns": turns.total(),
            "precision": _share(found, found + false),
            "recall": _share(found, found + missed),
            "false_switches": _share(false, false + turns[False, False]),
        }

    def _task_state(self) -> Json | None:
        if not (checks := self.slots):
            return None
        total = SlotCheck(*map(sum, zip(*checks, strict=True)))
        return {
            "turns": len(checks),
            "slots": total.labelled,
            "slot_recall": _share(total.right, total.labelled),
            "slot_precision": _share(total.right, total.shown),
            "exact_turns": mean(check.right == check.labelled == check.shown for check in checks),
            "stale_values": total.stale,
        }


def _scores(items: list[Scored]) -> Json:
    kept, scores = [item.kept for item in items], [item.score for item in items]
    return {
        "scored": sum(item.kept is not None or item.score is not None for item in items),
        "kept": mean(kept),
        "kept_interval": interval(kept),
        "score": mean(scores),
        "score_interval": interval(scores),
    }


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None
