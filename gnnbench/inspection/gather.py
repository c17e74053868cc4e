"""Gathers what explains one result: its kept predictions, and what retraining one of its final runs shows."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gnnbench.data.dataset import Dataset
from gnnbench.engine.plans import Plan
from gnnbench.errors import InputError, unknown
from gnnbench.inspection import Embeddings, Inspection, LinkQuery, Predictions, write_inspection
from gnnbench.inspection.embeddings import ANIMATED, FRAMES
from gnnbench.inspection.retraining import retrain
from gnnbench.messages import say, warn
from gnnbench.models.base import Trained
from gnnbench.planning.evaluator import Evaluator
from gnnbench.report.results import load
from gnnbench.store.ledger import Ledger
from gnnbench.store.records import ResultRecord
from gnnbench.verification.audit import changed_preprocessing
from gnnbench.verification.rebuild import Rebuilder, plan_of
from gnnbench.workers.pool import Workers


def inspect_result(
    ledger: Ledger, record: ResultRecord, rebuilder: Rebuilder, workers: Workers, node: object | None
) -> list[Path]:
    finals = list(ledger.runs(record.key).query("stage == 'final' and status == 'ok'").itertuples())
    first, evaluator = finals[0], rebuilder.evaluator(record)
    dataset, model = evaluator.prepared.dataset, rebuilder.model(record, json.loads(first.params))
    if node is not None and not (record.task == "link" and isinstance(model, Trained)):
        raise InputError("--node asks a trained link model for a node's new links, and this is none. Drop --node.")
    title = f"{record.model} on {record.benchmark}"
    predictions = [_predictions(ledger, evaluator, run) for run in finals]
    names: dict[str, Any] = {"node_names": dataset.node_names, "graph_names": dataset.graph_names}
    names |= {"class_names": dataset.class_names, "target_names": dataset.target_names}
    inspection = Inspection(record.task, title, dataset.graphs, predictions, dataset.y, **names)
    if isinstance(model, Trained):
        plan = plan_of(json.loads(ledger.packs().set_index("key").loc[first.pack, "manifest"]), evaluator, model)
        queried = None
        if record.task == "link":
            queried = int(predictions[0].items[0, 0]) if node is None else _node_number(dataset, node)
        alone = plan.of([run for run in plan.runs if run.key == first.key])
        if change := changed_preprocessing(record, evaluator):
            say(f"The predictions are the stored ones, but the retrained run gets other inputs: {change}.")
        inspection = _with_retrained(inspection, evaluator, alone, first, workers, queried)
    name = re.sub(r"[^A-Za-z0-9=]+", "-", title).strip("-")[:80]
    return write_inspection(ledger.folder / "inspect" / f"{record.key[:12]}-{name}", inspection)


def find_result(ledger: Ledger, benchmark: str, model: str) -> ResultRecord:
    """Find a leaderboard's row. If no table of that very title has it, take the latest on that benchmark."""
    every = load(ledger.folder, all=True)
    # The titles are those that `report` shows, and those of `report --all` for the results that it leaves out.
    tables = {r.record.key: board.title for board in every.boards + load(ledger.folder).boards for r in board.results}
    if not (on_benchmark := [r for r in every.shown if benchmark in (r.record.benchmark, tables[r.record.key])]):
        raise unknown(f"benchmark in {ledger.folder}:", benchmark, {r.record.benchmark for r in every.shown})
    if not (named := [result for result in on_benchmark if result.label == model]):
        raise unknown(f"model on {benchmark}:", model, {result.label for result in on_benchmark})
    if not (scored := [result.record for result in named if len(result.scored)]):
        raise InputError(f"{model} on {benchmark} has no finished final run. `gnnbench report` says why.")
    record = max(reversed(scored), key=lambda record: tables[record.key] == benchmark)
    if others := [f"'{tables[other.key]}'" for other in scored if other is not record]:
        say(f"Taking {model} from the table '{tables[record.key]}'. For another, give its title: {', '.join(others)}.")
    return record


def _predictions(ledger: Ledger, evaluator: Evaluator, run: Any) -> Predictions:
    test, scores = evaluator.test(run.fold), ledger.predictions(run.key)
    assert scores is not None
    return Predictions(run.fold, run.seed, test.items, test.labels, scores)


def _node_number(dataset: Dataset, node: object) -> int:
    names = np.arange(len(dataset.graphs.x)).astype(str) if dataset.node_names is None else dataset.node_names
    if not len(found := np.flatnonzero(names == str(node))):
        raise InputError(f"There is no node '{node}'. The ids begin: {', '.join(names[:3])}.")
    return int(found[0])


def _with_retrained(
    inspection: Inspection, evaluator: Evaluator, plan: Plan, stored: Any, workers: Workers, node: int | None
) -> Inspection:
    """Train the `stored` run again, and add its embeddings, its weights and the link scores of `node`."""
    graphs = inspection.graphs
    count = len(graphs) if inspection.task == "graph" else len(graphs.x)
    sample = np.sort(np.random.default_rng(0).permutation(count)[:ANIMATED])
    # The embeddings change most in the first epochs, so the frames lie closer together there.
    epochs = {0, *np.geomspace(1, max(stored.epochs, 1), FRAMES - 1).round().astype(int).tolist()}
    say(f"Retraining final run {stored.position} of fold {stored.fold} alone.")
    trained = workers.executor.submit(retrain, plan, workers.device, sample, epochs, node).result()
    outcome = trained.outcome
    if outcome.predictions is None or outcome.best_epoch is None:
        warn(f"Retrained alone it {outcome.status} ({outcome.reason}), so there are no embeddings.")
        return inspection
    if np.array_equal(outcome.predictions, inspection.predictions[0].scores):
        say("Its predictions are the stored ones, bit for bit.")
    else:
        metric = evaluator.problem.metric
        score = evaluator.score(stored.fold, outcome.predictions)[metric]
        origin = "a pack, another machine or another version"
        say(f"Its test {metric} is {score:.4f}; the stored run, from {origin}, has {stored.test:.4f}.")
    query = None
    if node is not None and trained.link_scores is not None:
        sources, targets = graphs.edges
        query = LinkQuery(node, trained.link_scores, np.union1d(sources[targets == node], targets[sources == node]))
        if (kinds := graphs.node_type) is not None:
            linked = np.union1d(
                kinds[sources][kinds[targets] == kinds[node]], kinds[targets][kinds[sources] == kinds[node]]
            )
            query = replace(query, unlinkable=np.flatnonzero(~np.isin(kinds, linked)).tolist())
    embeddings = Embeddings(outcome.best_epoch, trained.embeddings, trained.snapshots, sample)
    return replace(inspection, embeddings=embeddings, weights=trained.weights, query=query)
