"""Synthetic output folders, written through the real ledger."""

from itertools import count

import numpy as np

from gnnbench.digest import digest, seed_for
from gnnbench.store import ledger
from gnnbench.store.records import DataRecord, PackRecord, ResultRecord, RunRecord, Speed

ENVIRONMENT = {"gnnbench": "0.1.0", "torch": "2.13.0", "device": "Test CPU"}
RECIPE = {"lr": 0.01, "weight_decay": 0.0005, "dropout": 0.5, "hidden": 16}
STOPPING = {"epochs": 200, "patience": 50, "monitor": "metric"}
LABELS = np.arange(12) % 3
_serial = count()


def data(folds=1, **fields):
    defaults = {
        "digest": digest("data"),
        "split_digests": [digest("split", fold) for fold in range(folds)],
        "total_folds": folds,
        "protocol": f"nested stratified {folds}-fold" if folds > 1 else "the public split",
        "pairing": "corrected" if folds > 1 else "single",
        "test_train_ratio": 0.125,
        "feature_set": "8 attributes",
        "standardised": False,
        "class_names": ["a", "b", "c"],
        "test_size": 1000,
    }
    return DataRecord(**defaults | fields)


def result(model, scores=((0.7, 0.8, 0.9),), *, epochs=5, tuned=True, **fields):
    """A result and its runs, for `write`.

    `scores` are test scores as [folds][seeds]: NaN is a diverged run and None one that never ran. `fields` are those
    of the ResultRecord; with `trials`, each fold gets that many search runs unless `tuned` is false.
    """
    defaults = {
        "key": digest("result", next(_serial)),
        "benchmark": "toy",
        "version": 1,
        "task": "node",
        "metric": "accuracy",
        "state": "finished",
        "trials": 0,
        "seeds": len(scores[0]) if len(scores) else 1,
        "seed": 0,
        "data": data(len(scores)) if len(scores) else None,
        "speed": Speed(seconds_per_epoch=0.004, edges_per_second=2.6e6, device="Test CPU") if len(scores) else None,
    }
    record = ResultRecord(model=model, **defaults | fields)
    random = np.random.default_rng(seed_for(model, record.benchmark))
    runs = {}
    for fold, row in enumerate(scores):
        trials = [_trial(record, fold, trial, random) for trial in range(record.trials if tuned else 0)]
        runs |= {("search", fold, trial): run for trial, run in enumerate(trials)}
        chosen = max(trials, key=lambda run: run.val).params if trials else RECIPE
        for repeat, score in enumerate(row):
            if score is not None:
                runs["final", fold, repeat] = _final(record, fold, repeat, chosen, float(score), epochs, random)
    return record, runs


def _trial(record, fold, trial, random):
    """Only the learning rate matters."""
    drawn = {
        "lr": 10 ** random.uniform(-4, -1),
        "weight_decay": 10 ** random.uniform(-6, -2),
        "dropout": random.uniform(0, 0.8),
        "hidden": int(random.choice([16, 64, 128])),
    }
    params = drawn if trial else RECIPE
    val = 0.8 - 0.05 * abs(np.log10(params["lr"]) + 2.5) + random.normal(0, 0.005)
    key = digest(record.key, "search", fold, trial)
    return RunRecord(key, seed_for(key), params, "ok", epochs=5, best_epoch=4, val=val, val_loss=1 - val, seconds=0.25)


def _final(record, fold, repeat, params, score, epochs, random):
    key = digest(record.key, "final", fold, repeat)
    if np.isnan(score):
        return RunRecord(key, seed_for(key), params, "diverged", "non-finite loss at epoch 2", epochs=2, seconds=0.5)
    decay = np.exp(-5 * np.arange(epochs) / epochs)
    return RunRecord(
        *(key, seed_for(key), params, "ok"),
        epochs=epochs,
        best_epoch=epochs,
        val=score,
        val_loss=1 - score,
        test=score,
        metrics={record.metric: score, "ap" if record.task == "link" else "f1": score / 2},
        parameters=1443 * params["hidden"],
        seconds=0.5,
        curves=np.stack([decay + 0.1, decay + 1 - score, score * (1 - decay / 2)], axis=1).astype(np.float32),
        predictions=random.random((len(LABELS), 3), dtype=np.float32),
    )


def write(folder, *results, stopping=STOPPING):
    """Add what `result` made to the folder's ledger, with one pack per result. Returns the folder."""
    with ledger.write(folder) as book:
        book.put_results(record for record, _ in results)
        for record, runs in results:
            if runs:
                splits = record.data.split_digests
                book.put_targets(record.data.digest, [(split, np.arange(len(LABELS)), LABELS) for split in splits])
                book.put_members(record.key, [(*place, run.key) for place, run in runs.items()])
                manifest = {"runs": [run.key for run in runs.values()], "stopping": stopping}
                book.commit([PackRecord(digest(manifest), manifest, "packed", "", ENVIRONMENT, list(runs.values()))])
    return folder
