"""What `stats` prints."""

from collections.abc import Iterator
from typing import Any

from gateway.cli import display
from gateway.config import Config
from gateway.engine.services import open_database
from gateway.reports.amounts import compact, duration, money, number, outcome, percent
from gateway.reports.queries import LogFilter, dropped_rows, unrewritten_calls
from gateway.reports.report import Figures, Report, Spending, read_report

_SHADOW = "Shadow: forwarded untouched. These are estimates for what the modes would have done, less their own calls."


async def show_stats(config: Config, which: LogFilter, as_json: bool) -> None:
    async with open_database(config, create=False) as database:
        report, dropped = await read_report(database, which), await dropped_rows(database)
        unrewritten = await unrewritten_calls(database)
    if as_json:
        return display.print_json({**report.as_json(), "dropped_log_rows": dropped, "unrewritten_calls": unrewritten})
    out = display.console()
    if not report.rows:
        out.print("No requests are logged yet." if which == LogFilter() else "No requests match.")
    if (live := report.only(shadow=False)).rows:
        _print_part(live)
    if (shadow := report.only(shadow=True)).rows:
        out.print(("\n" if live.rows else "") + _SHADOW, style="bold")
        _print_part(shadow)
    if dropped:
        out.print(f"\n{dropped:,} log rows were dropped, and are missing from these figures.", style="red")
    for api, count in unrewritten.items():
        out.print(f"{count:,} model calls have passed with no rewrite, and are not in the log: {api}.")
    return None


def _print_part(report: Report) -> None:
    total, out = report.total(), display.console()
    display.print_fields(dict(_headlines(total)))
    out.print()
    headings = ("=Mode", ">Requests", ">Tokens", ">Cached", ">Untouched", ">Net cost", ">Saved")
    display.print_table(headings, (row for item in report.by_mode().items() for row in _mode_rows(*item)))
    if total.misses:
        out.print()
        misses = ((cause, number(count), percent(count / total.served)) for cause, count in total.misses.most_common())
        display.print_table(("Cache misses by cause", ">Requests", ">Share"), misses)
    if total.estimated:
        estimates = f"{total['estimated']:,} of {total.served:,} requests and {total['estimated_calls']:,} own calls"
        out.print(f"\n~ Estimated: no usage or no cached tokens were reported for {estimates}.")
    if total.bills["tokens"]:
        out.print("\ntok: uncached input tokens, for models with no known price. Set `prices` under `models`.")


def _headlines(total: Figures) -> Iterator[tuple[str, Any]]:
    about = "~" if total.estimated else ""
    yield (
        "Requests",
        f"{total.served:,} served" + (f"; {total['failed']:,} failed, not counted" if total["failed"] else ""),
    )
    if total.removed_share is not None:
        change = f"{percent(abs(total.removed_share))} {'fewer' if total.removed_share >= 0 else 'more'}"
        yield "Tokens", f"{total['tokens_before']:,} → {total['tokens_after']:,} ({change})"
        yield "Cache hit rate", about + percent(total.hit_rate)
    for bill in filter(None, total.bills.values()):
        net, own, untouched = (money(amount, bill.unit) for amount in (bill.net, bill.own_calls, bill.untouched))
        label = "Cost" if bill.unit == "dollars" else "Cost, unpriced"
        yield label, f"{about}{net} with the gateway ({own} for its own calls)\n{about}{untouched} untouched and cached"
        yield "Result" + label[4:], display.plain(about + outcome(bill), f"bold {_colour(bill)}")
    calls = (f"{count:,} {purpose} ({total.failed_calls[purpose]:,} failed)" for purpose, count in total.calls.items())
    yield "Own calls", ", ".join(calls)
    if (ttft := total.mean_ms("ttft")) is not None:
        yield "First token", f"{duration(ttft)} on average; the gateway adds {duration(total.mean_ms('overhead'))}"
    if total["good"] or total["bad"]:
        yield "Feedback", f"{total['good']:,} good, {total['bad']:,} bad"


def _mode_rows(mode: str, figures: Figures) -> Iterator[tuple[Any, ...]]:
    about = "~" if figures.estimated else ""
    tokens = f"{compact(figures['tokens_before'])} → {compact(figures['tokens_after'])}"
    opening = (mode or "(none)", number(figures.served), tokens, about + percent(figures.hit_rate))
    for bill in filter(None, figures.bills.values()):
        amounts = (about + money(amount, bill.unit) for amount in (bill.untouched, bill.net))
        share = percent(bill.saved_share and abs(bill.saved_share))
        yield *opening, *amounts, display.plain(f"{share} loss" if bill.saved < 0 else share, _colour(bill))
        opening = ("",) * 4


def _colour(bill: Spending) -> str:
    return "red" if bill.saved < 0 else "green" if bill.saved else ""
