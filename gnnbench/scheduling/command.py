"""One command's work on an output folder: finding what is left of it, and doing that."""

import math
from collections.abc import Sequence
from contextlib import closing

import pandas as pd

from gnnbench.messages import say
from gnnbench.planning.experiments import Experiment, Row
from gnnbench.scheduling.coordinator import Coordinator
from gnnbench.scheduling.forecast import forecast_by_rung
from gnnbench.scheduling.outlook import Account, seconds_left
from gnnbench.scheduling.packing import Packer
from gnnbench.scheduling.progress import metered
from gnnbench.scheduling.states import States
from gnnbench.search.selection import waves
from gnnbench.store.ledger import Ledger, WritableLedger
from gnnbench.workers.pool import Workers


def resumed(rows: Sequence[Row], ledger: Ledger) -> list[Row]:
    """Take the experiment from each row that is finished. A row with failed runs keeps it, and tries those again."""
    stored, flawed = {record.key: record for record in ledger.results()}, ledger.with_failures()

    def resume(row: Row) -> Row:
        earlier = stored[row.record.key]
        record = row.record.model_copy(update={"speed": earlier.speed})
        if earlier.state == "finished" and earlier.key not in flawed:
            return Row(record.model_copy(update={"state": "finished"}))
        return Row(record, row.experiment)

    return [resume(row) if row.record.key in stored else row for row in rows]


def train(rows: Sequence[Row], ledger: WritableLedger, workers: Workers, pack: int | None) -> None:
    experiments = {row.record.key: row.experiment for row in rows if row.experiment}
    for evaluator, folds in {(experiment.evaluator, experiment.folds) for experiment in experiments.values()}:
        prepared = evaluator.prepared
        tests = zip(prepared.split_digests, map(evaluator.test, range(folds)), strict=False)
        ledger.put_targets(prepared.data_digest, [(split, part.items, part.labels) for split, part in tests])
    ledger.put_results(row.record for row in rows)
    for record in (row.record for row in rows if row.record.state in ("failed", "missing data")):
        say(f"{record.model} on {record.benchmark} cannot run: {record.reason}")
    if experiments:
        packer = Packer(workers.machine, pack)
        forecasts = {key: forecast_by_rung(experiment, packer) for key, experiment in experiments.items()}
        with metered(forecasts, workers.count) as meter, closing(States(ledger.folder)) as states:
            Coordinator(ledger, states, workers, packer, meter).run([row for row in rows if row.experiment])


def preview(rows: Sequence[Row], ledger: Ledger | None, workers: Workers, pack: int | None) -> pd.DataFrame:
    """Tell what `train` would do. `seconds` is a rough wall time, at the pace of the runs that the ledger has."""
    packer, table = Packer(workers.machine, pack), []
    accounts = {row.record.key: _account(row.experiment, packer, ledger) for row in rows if row.experiment}
    seconds = seconds_left(accounts)
    for row in resumed(rows, ledger) if ledger else rows:
        line = {"benchmark": row.record.benchmark, "model": row.record.model, "runs": 0, "packs": 0, "seconds": 0.0}
        if row.experiment:
            account = accounts[row.record.key]
            runs, packs = sum(part.runs for part in account.parts), sum(part.packs for part in account.parts)
            line |= {"runs": runs - account.runs, "packs": math.ceil(packs * (1 - account.runs / runs))}
            line |= {"seconds": seconds[row.record.key] / workers.count()}
        table.append(line | {"status": "to run" if row.experiment else row.record.state})
    return pd.DataFrame(table)


def _account(experiment: Experiment, packer: Packer, ledger: Ledger | None) -> Account:
    """Follow the experiment's waves as far as the ledger has them."""
    account, search, records = Account(forecast_by_rung(experiment, packer)), waves(experiment), None
    while ledger:
        wave = search.send(records)  # type: ignore[arg-type]
        records = [record for run in wave.runs if (record := ledger.settled(run.key))]
        account.begin(wave)
        account.add(records)
        if wave.stage == "final" or len(records) < len(wave.runs):
            break
    return account
