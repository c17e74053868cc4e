import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from gnnbench.commands.options import Assignments, Data, Device

if TYPE_CHECKING:
    import pandas as pd


def _number(text: str) -> Any:
    return Option(metavar="N", help=text)


def run(
    benchmarks: Annotated[
        list[str] | None, Argument(metavar="[BENCHMARK | SUITE | FILE.yaml]...", help="Default: the suite `demo`.")
    ] = None,
    models: Annotated[
        list[str] | None, Option(metavar="LIST", help="Such as gcn,pyg:ChebConv,./my.py:MyNet. Default: five classics.")
    ] = None,
    trials: Annotated[int | None, _number("Optuna trials per fold (32); 0 trains the recipe.")] = None,
    wave: Annotated[int | None, _number("Trials proposed at once (16, or 8 with --no-prune).")] = None,
    prune: Annotated[
        bool | None, Option(help="Stop poor trials early (the default), or train each to its end.", show_default=False)
    ] = None,
    seeds: Annotated[int | None, _number("Final runs per fold (10 with one fold, else 3).")] = None,
    folds: Annotated[int | None, _number("Only the first N folds.")] = None,
    epochs: Annotated[int | None, _number("At most so many epochs.")] = None,
    patience: Annotated[int | None, _number("Stop after N epochs with no gain; 0 never stops early.")] = None,
    max_params: Annotated[str | None, _number("At most so many trainable parameters, such as 100k or 1.5M.")] = None,
    assignments: Assignments = None,
    seed: Annotated[int | None, _number("The root of all seeds (0). Folds never depend on it.")] = None,
    device: Device = "auto",
    workers: Annotated[
        int | None,
        _number(
            "Worker processes in all (one per core, and at most ten per GPU). "
            "Only your own models and the controls share a GPU."
        ),
    ] = None,
    pack: Annotated[int | None, _number("Runs per tensor program (1 on a CPU, by memory on a GPU).")] = None,
    cluster: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler to send the work to.")] = None,
    timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="Fail a model that makes no progress for so long (no limit).")
    ] = None,
    data: Data = None,
    out: Annotated[Path, Option(metavar="DIR", envvar="GNNBENCH_OUT", help="Output folder.")] = Path("gnnbench-out"),
    tracking_uri: Annotated[str | None, Option(metavar="URI", help="An MLflow server, for OUT/mlflow.db.")] = None,
    mlflow: Annotated[bool, Option(help="Mirror the results to MLflow.")] = True,
    log_trials: Annotated[bool, Option("--log-trials", help="Also log each trial as an MLflow run.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the runs, packs and rough time; train nothing.")] = False,
) -> None:
    """Tune, train and rank models. The same command again resumes."""
    from gnnbench import api
    from gnnbench.messages import say, warn
    from gnnbench.spec.settings import parse_assignments

    settings: dict[str, Any] = {"trials": trials, "wave": wave, "seeds": seeds, "folds": folds, "epochs": epochs}
    settings |= {"patience": patience, "seed": seed, "device": device, "workers": workers, "pack": pack, "prune": prune}
    settings |= {"cluster": cluster, "data": data, "out": out, "set": parse_assignments(assignments or [])}
    settings |= {"timeout": timeout, "max_params": max_params, "models": ",".join(models) if models else None}
    if dry_run:
        _show_plan(api.plan(benchmarks or [], **settings))
        return
    try:
        results = api.run(benchmarks or [], mlflow=mlflow, tracking_uri=tracking_uri, log_trials=log_trials, **settings)
    except KeyboardInterrupt:
        say(f"Stopped. Finished runs are kept in {out}: run the same command again to resume.")
        raise
    from gnnbench.report.formats import render

    sys.stdout.write(render(results, "table"))
    sys.stdout.flush()
    say(f"Report: {out / 'report.html'}")
    if mlflow and not tracking_uri:
        say(f"MLflow: {shlex.join(['gnnbench', 'ui', str(out)])}")
    for problem in results.problems():
        warn(problem)
    if not results.complete:
        raise typer.Exit(1)


def _show_plan(plan: "pd.DataFrame") -> None:
    from gnnbench.messages import duration, say

    table = plan.assign(seconds=plan["seconds"].map(duration)).rename(columns={"seconds": "time"})
    print(table.drop(columns="reason").to_string(index=False))
    runs, packs, seconds = (plan[column].sum() for column in ("runs", "packs", "seconds"))
    time = f": roughly {duration(seconds)}." if runs else ". Nothing is left to train."
    print(f"{runs:,} runs in {packs:,} packs{time}", flush=True)
    for row in plan[plan["reason"] != ""].drop_duplicates("reason").itertuples():
        say(f"{row.model} on {row.benchmark}, {row.status}: {row.reason}")
    if (plan["status"] == "failed").any():
        raise typer.Exit(1)
