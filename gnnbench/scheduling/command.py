"""One command's work on an output folder: finding what is left of it, and doing that."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict

import pandas as pd

from gnnbench.planning.experiments import Row
from gnnbench.scheduling.coordinator import Coordinator
from gnnbench.scheduling.forecast import Forecast, forecast, forecast_by_rung
from gnnbench.scheduling.packing import Packer
from gnnbench.scheduling.progress import metered
from gnnbench.scheduling.states import States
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
    if experiments:
        packer = Packer(workers.machine, pack)
        forecasts = {key: forecast_by_rung(experiment, packer) for key, experiment in experiments.items()}
        with metered(forecasts) as meter, closing(States(ledger.folder)) as states:
            Coordinator(ledger, states, workers, packer, meter).run([row for row in rows if row.experiment])


def preview(rows: Sequence[Row], workers: Workers, pack: int | None) -> pd.DataFrame:
    """Tell what `train` would do. `seconds` is a rough wall time."""
    table = []
    for row in rows:
        cost = forecast(row.experiment, Packer(workers.machine, pack)) if row.experiment else Forecast(0, 0, 0)
        line = {"benchmark": row.record.benchmark, "model": row.record.model, **asdict(cost)}
        status = "to run" if row.experiment else row.record.state
        table.append(line | {"seconds": cost.seconds / workers.count(), "status": status})
    return pd.DataFrame(table)
