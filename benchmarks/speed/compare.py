"""Times gnnbench beside its peers: python -m benchmarks.speed [CASE ...] [--device cuda] [--sample N]

gnnbench does a case whole, through `gnnbench.run` with its ledger and report. Each peer then repeats a sample of
the very runs in that ledger, and its time is scaled up to all of them.
"""

import json
import multiprocessing
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import Annotated, Any
from unittest.mock import patch

import joblib
import numpy as np
import pandas as pd
import psutil
import torch
import typer

import gnnbench
from benchmarks.speed import plain
from benchmarks.speed.cases import CASES, Case
from benchmarks.speed.memory import peak_memory
from gnnbench.api import data_folder
from gnnbench.data.prepare import prepare
from gnnbench.engine.devices import machine
from gnnbench.spec.catalog import load_benchmark
from gnnbench.workers.local import LocalWorkers
from gnnbench.workers.pool import WORKERS_PER_GPU

PEERS = ("plain", "processes", "compiled", "sparse")
SHORT = 5  # where no score is needed, a sampled run trains for 1/SHORT of its epochs


@dataclass(frozen=True)
class Timing:
    seconds: float  # for all of the case's runs
    gigabytes: float
    score: float = np.nan  # of the sampled runs
    our_score: float = np.nan  # gnnbench's, on the same runs
    planned: float = np.nan  # the seconds that engine/cost.py estimates


@cache
def prepared(benchmark: str) -> Any:
    return prepare(load_benchmark(benchmark), data_folder(None))


def plain_run(benchmark: str, model: str, device: str, style: str, epochs: int, run: plain.Run) -> tuple[float, float]:
    warnings.simplefilter("ignore")
    if style != "compiled":  # The peer is warmed up, as gnnbench's workers are.
        plain.train(prepared(benchmark), model, run, 1, device, style)
    return plain.train(prepared(benchmark), model, run, epochs, device, style)


@contextmanager
def lasting_gpu_worker(device: str) -> Iterator[None]:
    """Let the commands in here share a GPU's workers, so that their imports stay out of the time, as a peer's do."""
    if device != "cuda":
        yield
        return
    with (
        LocalWorkers([0] * min(WORKERS_PER_GPU, joblib.cpu_count(only_physical_cores=True))) as worker,
        patch.object(worker, "shutdown"),
        patch("gnnbench.workers.pool.LocalWorkers", return_value=worker),
    ):
        wait([each.submit(machine, "cuda") for each in worker.gpus[0]])
        yield


def time_gnnbench(case: Case, device: str, mlflow: bool) -> tuple[Timing, str, list[plain.Run]]:
    size = getattr(case, device)
    benchmark = size.benchmark or case.benchmark
    settings = {"trials": size.trials, "seeds": size.seeds, "folds": size.folds, "set": case.settings}
    prepared(benchmark)
    settings |= {"models": [case.model], "patience": 0, "prune": case.prune, "device": device.replace("cuda", "cuda:0")}
    with tempfile.TemporaryDirectory() as out, peak_memory(device) as peak, lasting_gpu_worker(device):
        planned = gnnbench.plan(benchmark, epochs=case.epochs, out=out, **settings)["seconds"].sum()
        if device == "cuda":  # Triton's compilation is warm-up too.
            brief = settings | {"trials": min(size.trials, 8), "epochs": 1}
            gnnbench.run(benchmark, out=f"{out}/warm-up", mlflow=False, **brief)
        start = time.perf_counter()
        results = gnnbench.run(benchmark, epochs=case.epochs, out=out, mlflow=mlflow, **settings)
        seconds, table = time.perf_counter() - start, results.runs
    runs = [
        plain.Run(
            row.fold, row.seed, json.loads(row.params), row.stage == "final", row.seconds / (row.epochs or 1), row.test
        )
        for row in table.itertuples()
    ]
    return Timing(seconds, peak(), planned=planned), benchmark, runs


def time_peer(peer: str, case: Case, benchmark: str, runs: list[plain.Run], device: str, sample: int) -> Timing:
    cores, searching = joblib.cpu_count(only_physical_cores=True), not all(run.final for run in runs)
    processes = min(len(runs), cores, 10) if peer == "processes" else 1
    count = min(len(runs), max(processes, sample * (SHORT if searching and peer != "compiled" else 1)))
    chosen = [runs[i] for i in np.random.default_rng(0).permutation(len(runs))[:count]]
    epochs = case.epochs if peer == "plain" and not searching else max(3, case.epochs // SHORT)
    task = partial(plain_run, benchmark, case.model, device, peer)
    context = multiprocessing.get_context("spawn" if device == "cuda" else "forkserver")
    pool = ProcessPoolExecutor(processes, context, torch.set_num_threads, (max(1, cores // processes),))
    with peak_memory(device) as peak, pool:
        seconds, scores = zip(*pool.map(partial(task, epochs), chosen), strict=True)
        scored = chosen
        if peer == "plain" and searching:  # A score needs a final run at its full length.
            scored = [next(run for run in runs if run.final)]
            scores = (pool.submit(task, case.epochs, scored[0]).result()[1],)
    # A search's runs differ in size, so the sample counts by its share of gnnbench's own time for an epoch.
    weight = (lambda some: sum(run.our_seconds for run in some)) if searching else len
    whole = sum(seconds) * case.epochs / epochs * weight(runs) / weight(chosen) / processes
    return Timing(whole, peak(), np.mean(scores), np.mean([run.our_score for run in scored]))


def measure(name: str, device: str, peers: list[str], sample: int, mlflow: bool) -> dict[str, Any]:
    case = CASES[name]
    ours, benchmark, runs = time_gnnbench(case, device, mlflow)
    row = {"case": name, "runs": len(runs), "seconds": ours.seconds, "planned": ours.planned}
    row["target"] = f"{getattr(case, device).target:g} × {case.against}"
    for peer in peers:
        if peer != "sparse" or (device == "cpu" and benchmark.startswith("cora")):
            theirs = time_peer(peer, case, benchmark, runs, device, sample)
            row[f"× {peer}"] = theirs.seconds / ours.seconds
            if peer == "plain":
                row |= {"plain score": 100 * theirs.score, "score": 100 * theirs.our_score}
                row |= {"plain GB": theirs.gigabytes, "GB": ours.gigabytes}
    print(json.dumps(row, ensure_ascii=False), file=sys.stderr, flush=True)
    return row


def main(
    cases: Annotated[list[str] | None, typer.Argument(help=", ".join(CASES))] = None,
    device: str = "cuda" if torch.cuda.is_available() else "cpu",
    peers: str = ",".join(PEERS),
    sample: Annotated[int, typer.Option(help="Runs that a peer times.")] = 1,
    mlflow: Annotated[bool, typer.Option(help="Also wait for gnnbench's MLflow mirror.")] = False,
) -> None:
    with tempfile.TemporaryDirectory() as out:
        gnnbench.run("digits-node", models="gcn", trials=2, epochs=1, seeds=1, device=device, out=out, mlflow=False)
    start_up = time.time() - psutil.Process().create_time()
    names = [name for name in cases or CASES if getattr(CASES[name], device)]
    table = pd.DataFrame([measure(name, device, peers.split(","), sample, mlflow) for name in names])
    ratios = [column for column in table if column.startswith("×")]
    print(table[["case", "runs", "seconds", "planned", "target", *ratios]].round(1).to_string(index=False, na_rep="-"))
    print(
        table.drop(columns=["runs", "seconds", "planned", "target", *ratios])
        .round(2)
        .to_string(index=False, na_rep="-")
    )
    print(f"Not in the table: {start_up:.1f} s of imports and warm-up. Peers' times are scaled up from a sample.")
