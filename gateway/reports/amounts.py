"""Figures in words, the same in the terminal and on the dashboard."""

from gateway.reports.report import Spending, Unit


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}"


def compact(value: float | None) -> str:
    if value is None:
        return "-"
    for size, suffix, least in ((1e9, "B", 0.9995), (1e6, "M", 0.9995), (1e3, "k", 10)):
        if abs(value) >= size * least:
            return f"{float(f'{value / size:.3g}'):,g}{suffix}"
    return f"{value:.3g}" if abs(value) < 10 else f"{value:,.0f}"


def percent(share: float | None) -> str:
    if share is None:
        return "-"
    if 0 < abs(share) < 0.0005:
        return "<0.1%"
    return f"{share:.1%}" if 0 < abs(share) < 0.1 or 0.99 < share < 1 else f"{share:,.0%}"


def money(value: float | None, unit: Unit = "dollars") -> str:
    if value is None:
        return "-"
    if unit == "tokens":
        return f"{compact(value)} tok"
    size = abs(value)
    digits = 2 if size >= 0.1 or size == 0 else 4 if size >= 0.001 else 6
    return f"{'-' if value < 0 else ''}${size:,.{digits}f}"


def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return "-"
    return f"{milliseconds / 1000:,.1f} s" if milliseconds >= 999.5 else f"{milliseconds:.3g} ms"


def outcome(bill: Spending) -> str:
    if not bill.saved:
        return "no change"
    share = f" ({percent(abs(bill.saved_share))})" if bill.saved_share else ""
    return f"{'saved' if bill.saved > 0 else 'lost'} {money(abs(bill.saved), bill.unit)}{share}"


def cost_in_words(bill: Spending, estimated: bool) -> str:
    net, untouched = money(bill.net, bill.unit), money(bill.untouched, bill.unit)
    return f"{net} against {untouched} untouched: {outcome(bill)}" + (", estimated" if estimated else "")
