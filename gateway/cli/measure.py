"""`replay`, `eval`, `tune` and `export-cases`."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.options import AsJson, Budget, ConfigFile, Db, option
from gateway.errors import UsageError

app = typer.Typer()
Cases = Annotated[str, typer.Argument(help="Cases as JSONL or a JSON array. `example` is a shipped set.")]
AsModel = Annotated[str | None, option("--as-model", "Use this model's prices and window, without calling it.")]
Collections = Annotated[str | None, option("--collection", "Collections of --db to search, comma-separated.")]
Limit = Annotated[int | None, option("--limit", "Only the file's first conversations.", min=1)]
Questions = Annotated[int | None, option("--questions", "Only the first questions of each conversation.", min=1)]
Tenant = Annotated[str | None, option("--tenant", "Only this tenant's logged requests.")]


@app.command()
def replay(
    file: Annotated[str | None, typer.Argument(help="Conversations as JSONL. Without it, the logged traffic.")] = None,
    mode: Annotated[list[str] | None, option("--mode", "Modes to compare, comma-separated (default all).")] = None,
    budget: Budget = None,
    session: Annotated[str | None, option("--session", "Only this session's logged requests.")] = None,
    tenant: Tenant = None,
    limit: Annotated[
        int | None, option("--limit", "The latest logged requests (default 1,000), or a file's first lines.", min=1)
    ] = None,
    out: Annotated[Path | None, option("--out", "The folder for the report (default replay-report).")] = None,
    as_model: AsModel = None,
    collection: Collections = None,
    as_json: AsJson = False,
    db: Db = None,
    config: ConfigFile = None,
) -> None:
    """Compare modes on logged traffic or a file: tokens, cache reuse, bill and facts kept. Calls no model."""
    from gateway.cli.replays import show_replay
    from gateway.cli.runs import Run
    from gateway.config import load_config
    from gateway.reports.queries import LogFilter

    run = Run(load_config(config, db=db), mode, budget, as_model, collection, as_json)
    asyncio.run(show_replay(run, file, LogFilter(session=session, tenant=tenant), limit, out))


@app.command("eval")
def evaluate(
    file: Cases,
    mode: Annotated[list[str] | None, option("--mode", "Modes, comma-separated (default: those that suit).")] = None,
    budget: Budget = None,
    limit: Limit = None,
    questions: Questions = None,
    out: Annotated[Path, option("--out", "The folder for results.json and report.html.")] = Path("eval-report"),
    model: Annotated[str | None, option("--model", "Ask this model, and score its answers.")] = None,
    judge: Annotated[str | None, option("--judge", "The model that scores by a `rubric` (default --model).")] = None,
    upstream: Annotated[str | None, option("--upstream", "The base URL that serves --model.")] = None,
    key_env: Annotated[
        str | None, option("--key-env", "The variable that holds the key (default CONTEXT_GATEWAY_API_KEY).")
    ] = None,
    concurrency: Annotated[int, option("--concurrency", "Questions to ask at once.", min=1, max=64)] = 4,
    fresh: Annotated[bool, option("--fresh", "Ask again, instead of resuming from the replies in --out.")] = False,
    baseline: Annotated[Path | None, option("--baseline", "Fail on a regression from this results.json.")] = None,
    tolerance: Annotated[float, option("--tolerance", "How much worse than the baseline passes.", min=0)] = 0.02,
    min_kept: Annotated[float | None, option("--min-kept", "Fail if a mode keeps less.", min=0, max=1)] = None,
    min_score: Annotated[float | None, option("--min-score", "Fail if its answers score less.", min=0, max=1)] = None,
    max_bill: Annotated[float | None, option("--max-bill", "Fail if its bill is higher.", min=0)] = None,
    as_model: AsModel = None,
    collection: Collections = None,
    as_json: AsJson = False,
    db: Db = None,
    config: ConfigFile = None,
) -> None:
    """Score modes on cases: what the prompt keeps and costs, and with --model, the answers."""
    from gateway.cli.evaluations import Asking, show_evaluation
    from gateway.cli.runs import Run
    from gateway.config import load_config
    from gateway.evaluation.cases import read_suite
    from gateway.evaluation.results import Gates

    run = Run(load_config(config, db=db, upstream=upstream), mode, budget, as_model, collection, as_json)
    if judge and not model:
        raise UsageError("--judge needs --model: without one there are no answers to judge.")
    asking = Asking(model, key_env, concurrency, fresh, judge or model) if model else None
    gates = Gates(min_kept, min_score, max_bill, tolerance=tolerance)
    if not asyncio.run(show_evaluation(run, read_suite(file).first(limit, questions), asking, out, gates, baseline)):
        raise typer.Exit(1)


@app.command()
def tune(
    file: Cases,
    extends: Annotated[str | None, option("--extends", "The mode to start from (default: one that suits).")] = None,
    budgets: Annotated[str | None, option("--budgets", "Budgets to try, comma-separated, such as 2000,4000.")] = None,
    name: Annotated[str, option("--name", "The name of the printed mode.")] = "tuned",
    min_kept: Annotated[
        float | None, option("--min-kept", "Choose the cheapest that keeps this share, not the knee.", min=0, max=1)
    ] = None,
    limit: Limit = None,
    questions: Questions = None,
    out: Annotated[Path | None, option("--out", "The folder for the report (default tune-report).")] = None,
    as_model: AsModel = None,
    collection: Collections = None,
    as_json: AsJson = False,
    db: Db = None,
    config: ConfigFile = None,
) -> None:
    """Sweep budgets and layer sizes, and print the mode at the knee as YAML. Calls no model."""
    from gateway.cli.runs import Run
    from gateway.cli.tunings import show_tuning
    from gateway.config import load_config
    from gateway.evaluation.cases import read_suite

    run = Run(load_config(config, db=db), None, None, as_model, collection, as_json)
    asyncio.run(show_tuning(run, read_suite(file).first(limit, questions), extends, budgets, name, min_kept, out))


@app.command()
def export_cases(
    limit: Annotated[int | None, option("--limit", "Only the latest ones.", min=1)] = None,
    db: Db = None,
    config: ConfigFile = None,
) -> None:
    """Print the logged requests with bad feedback as cases for `eval`, in JSONL."""
    from gateway.cli.replays import print_cases
    from gateway.config import load_config

    asyncio.run(print_cases(load_config(config, db=db), limit))
