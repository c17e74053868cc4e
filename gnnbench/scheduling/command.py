"""One command's work on an output folder: what is left of it, and doing that."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from gnnbench.planning.experiments import Row
from gnnbench.scheduling.coordinator import Coordinator
from gnnbench.scheduling.forecast import forecast
from gnnbench.scheduling.packing import Packer
from gnnbench.scheduling.progress import metered
from gnnbench.store.ledger import Ledger, WritableLedger
from gnnbench.workers.pool import Workers


def resumed(rows: Sequence[Row], ledger: Ledger) -> list[Row]:
    """A finished row keeps its record, and has no work. One with failed runs tries those again."""
    stored, flawed = {record.key: record for record in ledger.results()}, ledger.with_failures()
    finished = {key for key, record in stored.items() if record.state == "finished"} - flawed

    def resume(row: Row) -> Row:
        key = row.record.key
        update = {"speed": stored[key].speed} | ({"state": "finished"} if key in finished else {})
        return replace(
            row, record=row.record.model_copy(update=update), experiment=None if key in finished else row.experiment
        )

    return [resume(row) if row.record.key in stored else row for row in rows]


def train(rows: Sequence[Row], ledger: WritableLedger, workers: Workers, pack: int | None) -> None:
    experiments = {row.record.key: row.experiment for row in rows if row.experiment}
    for evaluator, folds in {(experiment.evaluator, experiment.folds) for experiment in experiments.values()}:
        prepared = evaluator.prepared
        tests = zip(prepared.split_digests, map(evaluator.test, range(folds)), strict=False)
        ledger.put_targets(prepared.data_digest, [(split, part.items, part.labels) for split, part in tests])
    ledger.put_results(row.record for row in rows)
    if experiments:
        packer = Packer(workers.machine, pack)
        with metered({key: forecast(experiment, packer) for key, experiment in experiments.items()}) as meter:
            Coordinator(ledger, workers, pack, meter).run([row for row in rows if row.experiment])


def preview(rows: Sequence[Row], workers: Workers, pack: int | None) -> pd.DataFrame:
    """What `train` would do. `seconds` is a rough wall time, if no run stops early."""
    table = []
    for row in rows:
        line = {"benchmark": row.record.benchmark, "model": row.record.model, "runs": 0, "packs": 0, "seconds": 0.0}
        if row.experiment:
            own = forecast(row.experiment, Packer(workers.machine, pack))
            line |= {"runs": own.runs, "packs": own.packs, "seconds": own.seconds / workers.count()}
        table.append(line | {"status": "to run" if row.experiment else row.record.state})
    return pd.DataFrame(table)
