"""Follows each trial of a pruned search back through its rungs, and checks that the right ones went on."""

from collections.abc import Iterator, Mapping

import pandas as pd

from gnnbench.metrics import metric_named
from gnnbench.scheduling.manifests import Manifest
from gnnbench.search.halving import HALVING
from gnnbench.store.ledger import Ledger
from gnnbench.store.records import ResultRecord

PLACE = ["result", "stage", "fold", "position"]


def with_earlier_rungs(ledger: Ledger, runs: pd.DataFrame, manifests: Mapping[str, Manifest]) -> pd.DataFrame:
    """Put the records that survivors left at their rungs before a result's runs, and mark them as `continued`."""
    found = [runs.assign(continued=False)]
    while True:
        origins = {
            run.Index: origin
            for run in found[0].itertuples()
            if (origin := manifests.get(run.pack, {}).get("origins", {}).get(run.key))
        }
        if not origins:
            return pd.concat(found, ignore_index=True)
        wanted = pd.DataFrame.from_dict(origins, orient="index").rename(columns={"run": "key"}).join(found[0][PLACE])
        found.insert(0, wanted.merge(ledger.runs_with(wanted["key"]), on=["key", "pack"]).assign(continued=True))


def mispruned(
    ledger: Ledger, record: ResultRecord, runs: pd.DataFrame, manifests: Mapping[str, Manifest]
) -> Iterator[str]:
    """Judge each rung of a finished result again. `runs` are in the order that `with_earlier_rungs` gives."""
    trials = runs[runs["stage"] == "search"]
    if trials.empty:
        return
    epochs, sign = manifests[trials["pack"].iloc[0]]["stopping"]["epochs"], metric_named(record.metric).sign
    rungs = HALVING.rungs(epochs) if record.pruned and trials["epochs"].any() else ()  # A control has no epochs.
    for fold, of_fold in trials.groupby("fold"):
        passed, expected = of_fold.groupby("position").cumcount(), sorted(set(of_fold["position"]))
        for rung, until in enumerate([*rungs, None]):
            reached = of_fold[passed == rung]
            # Trials that all failed do not show whether their model has epochs.
            stops = {manifests[pack].get("until") for pack in reached["pack"][reached["status"] != "failed"]}
            if sorted(reached["position"]) != expected or stops - {until}:
                yield f"fold {fold} did not continue the trials that its rungs let through"
                break
            if (reached["epochs"][reached["status"] == "pruned"] != until).any():
                yield f"fold {fold} has a trial that was pruned at no rung"
                break
            records = {run.position: settled for run in reached.itertuples() if (settled := ledger.settled(run.key))}
            expected = HALVING.survivors(records, record.trials, rung, sign)
