"""Bill and evidence on long chats. The summariser is a mock that returns 400 useless tokens.

Defaults are tuned on the conversations at even places of each set. Those at odd places are held out.
"""

import asyncio
import random
from collections import defaultdict
from dataclasses import dataclass, field
from statistics import fmean

from benchmarks import support_chats
from benchmarks.common import arguments, dialogue, offline, records
from gateway.evaluation.measures import Bill, share_present

SUPPORT = [f"support_{language}" for language in support_chats.LANGUAGES]
RUNS = [
    *((name, None, None) for name in ("beam", "prefeval", "beam_long", *SUPPORT)),
    *((name, "layered", 8000) for name in ("beam", "prefeval", *SUPPORT)),
    *((name, "layered", 4000) for name in ("locomo", "memdaily")),
    *((name, mode, 4000) for mode in ("sliding", "summary") for name in ("locomo", "memdaily")),
]
_PREAMBLES = (
    "I was going through my notes this morning and got a bit lost.",
    "Sorry to jump around, my train was late and the day has been hectic.",
    "That was really helpful, and my sister said the same when I showed her.",
    "One more thing before I head out to pick up the groceries.",
)
_SUFFIXES = (
    "Keep it short, as I am reading this on my phone in a queue.",
    "I need it for a birthday card that I am writing tonight.",
    "No rush, I will be making dinner in the meantime.",
)
_ORDERS = ("Put in one line {}.", "Jot down for my diary {}.", "Work out {}.", "Spell out {}, in French.")
WORDINGS = {
    "preamble": lambda rng, text: f"{rng.choice(_PREAMBLES)} {text}",
    "suffix": lambda rng, text: f"{text} {rng.choice(_SUFFIXES)}",
    "order": lambda rng, text: rng.choice(_ORDERS).format(text[0].lower() + text[1:].rstrip("?")),
}


@dataclass
class Result:
    bill: Bill = field(default_factory=Bill)
    #: The highest running bill of any conversation, and the highest that one ends on.
    peak: float = 0
    dearest: float = 0
    evidence: list = field(default_factory=list)
    #: By category, and by other wording.
    details: dict = field(default_factory=lambda: defaultdict(list))

    def __str__(self):
        return f"{fmean(self.evidence):.3f} at {self.bill.ratio:.3f} | {self.peak:.3f} | {self.dearest:.3f}"


def conversations_of(data, name):
    if name in SUPPORT:
        return [support_chats.generate(name.removeprefix("support_"), seed) for seed in range(6)]
    return records(data / "memory" / f"{name}.jsonl")


def needed(record, question):
    if any("quotes" in other for other in record["questions"]):
        return question.get("quotes")
    return [record["messages"][index]["content"] for index in question["evidence"]]


async def measure(conversations, mode, budget, wordings=(), **settings):
    gateway, result, rng = offline(**settings), Result(), random.Random(0)
    bill = result.bill
    for record in conversations:
        replayed, paid, untouched = dialogue(record), bill.cost, bill.untouched.cost
        async for _ in bill.replay(gateway, replayed, mode, budget):
            running = (bill.cost - paid) / (bill.untouched.cost - untouched)
            result.peak = max(result.peak, running)
        result.dearest = max(result.dearest, running)
        for question in record["questions"]:
            for wording in (None, *wordings) if (texts := needed(record, question)) else ():
                said = [*question.get("before", ()), question["question"]]
                said[-1] = WORDINGS[wording](rng, said[-1]) if wording else said[-1]
                turns = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(said)]
                call = gateway.call(mode, budget, tenant=replayed.id)
                rewrite, _ = await gateway.rewrite(call, replayed.body(appended=turns))
                assert budget is None or rewrite.prompt.tokens <= budget
                assert not any("failed" in warning for warning in call.warnings), call.warnings
                result.details[wording or question["category"]].append(share := share_present(texts, rewrite.prompt))
                result.evidence += [] if wording else [share]
    return result


async def a_little_over(data, budget):
    """The highest running bill of chats that end at up to one and a half times the budget."""
    for name in ("beam", "prefeval", "locomo", "memdaily", *SUPPORT):
        gateway, peaks = offline(), []
        for record in conversations_of(data, name)[:10]:
            bill, peak = Bill(), 0
            async for rewrite in bill.replay(gateway, dialogue(record), "layered", budget):
                if rewrite.prompt.request.tokens > 1.5 * budget:
                    break
                peak = max(peak, bill.ratio)
            peaks.append(peak)
        print(f"| {name} | {budget} | {fmean(peaks):.3f} | {max(peaks):.3f} |", flush=True)


async def main(given):
    if given.over:
        print("| Data | Budget | Peak running bill, mean | Highest |\n|" + "---|" * 4)
        return await a_little_over(given.data, given.over)
    print("| Data | Mode | Budget | Half | Evidence at bill | Peak running bill | Dearest ending |\n|" + "---|" * 7)
    for name, mode, budget in RUNS:
        label = f"{name} | {mode or 'no header'} | {budget or 'none'}"
        if given.only and not any(all(word in label.split() for word in only.split()) for only in given.only):
            continue
        for half in given.half or ("tuned", "held-out"):
            conversations = conversations_of(given.data, name)[half == "held-out" :: 2]
            result = await measure(
                conversations, mode, budget, WORDINGS if (name, mode) == ("locomo", "layered") else ()
            )
            shown = {key: shares for key, shares in result.details.items() if given.details or key in WORDINGS}
            details = ", ".join(f"{key} {fmean(shares):.2f}" for key, shares in sorted(shown.items()))
            print(f"| {label} | {half} | {result} | {details}", flush=True)
    return None


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--only", action="append", help="words of a row, such as 'beam layered'")
    parser.add_argument("--half", action="append", choices=("tuned", "held-out"))
    parser.add_argument("--details", action="store_true", help="evidence by kind of question")
    parser.add_argument("--over", type=int, metavar="BUDGET", help="measure chats a little over this budget instead")
    asyncio.run(main(parser.parse_args()))
