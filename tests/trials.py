"""Small real trainings, and how to compare the folders that they leave."""

import os
import signal
import sqlite3
import time
from contextlib import closing

import numpy as np
import pandas as pd

from gnnbench.store import ledger

NET = """
import os, pathlib, signal, time
import torch
from torch_geometric.nn import GCNConv

class Net(torch.nn.Module):
    def __init__(self, in_channels, out_channels, width=8):
        super().__init__()
        self.conv, self.out = GCNConv(in_channels, width), torch.nn.Linear(width, out_channels)
        self.steps = 0

    def forward(self, x, edge_index):
        self.steps += self.training
        if self.steps == 3:
            if (stall := pathlib.Path(__file__).with_name("stall")).exists():
                stall.write_text("stalled")
                time.sleep(3600)
            for fuse in pathlib.Path(__file__).parent.glob("*.fuse"):
                try:
                    fuse.unlink()
                except FileNotFoundError:
                    continue
                os.kill(os.getpid(), signal.SIGKILL)
        return self.out(torch.nn.functional.dropout(self.conv(x, edge_index).relu(), 0.2, self.training))
"""


def net(folder):
    """A user's model. Mid-training it kills one worker for each *.fuse file beside it, and hangs on a file `stall`."""
    folder.mkdir(exist_ok=True)
    (folder / "net.py").write_text(NET)
    return f"{folder / 'net.py'}:Net"


def rings(folder, shift=0):
    """A user's benchmark of 60 nodes in three rings, whose runs take milliseconds."""
    node, random = np.arange(60), np.random.default_rng(0)
    features = random.normal(size=(60, 3)) + np.eye(3)[node % 3]
    folder.mkdir(exist_ok=True)
    nodes = pd.DataFrame(features, columns=list("abc")).assign(id=node, label=[f"c{(n + shift) % 3}" for n in node])
    nodes.to_csv(folder / "nodes.csv", index=False)
    pd.DataFrame({"source": node, "target": (node + 3) % 60}).to_csv(folder / "edges.csv", index=False)
    (folder / "rings.yaml").write_text(
        "task: node\nmetric: accuracy\nepochs: 6\nprotocol: {kind: cv, folds: 2}\n"
        "data: {source: tables, edges: edges.csv, nodes: nodes.csv}\n"
    )
    return str(folder / "rings.yaml")


def bits(folder):
    """Every number of every run, but its time."""
    with ledger.read(folder) as book:
        runs = book.runs().drop(columns="seconds")
        for name in ("curves", "predictions"):
            arrays = map(getattr(book, name), runs["key"])
            runs[name] = [b"" if array is None else array.tobytes() for array in arrays]
        continued = "SELECT value ->> 'run' FROM packs, json_each(manifest, '$.origins')"
        kept = sql(folder, f"SELECT count(*) FROM runs WHERE status != 'failed' AND key NOT IN ({continued})")
        assert kept == [(runs["key"].nunique(),)]
        return runs


def assert_same_bits(folder, other):
    pd.testing.assert_frame_equal(bits(folder), bits(other), check_exact=True)


def commits(folder):
    """When each pack was recorded. Training one again would change its time."""
    try:
        return set(sql(folder, "SELECT key, finished FROM packs")) if (folder / ledger.FILE).exists() else set()
    except sqlite3.OperationalError:  # it is being made
        return set()


def sql(folder, statement):
    with closing(sqlite3.connect(folder / ledger.FILE, timeout=60)) as db, db:
        return db.execute(statement).fetchall()


def until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


# These stand in for `run_job` inside a worker.


def with_room_for(most, plans, device):
    from unittest.mock import patch

    import torch

    from gnnbench.engine import jobs, training

    real = training.Trainer.__init__

    def init(self, plan, *args, **kwargs):
        if len(plan.runs) > most:
            raise torch.OutOfMemoryError("CUDA out of memory")
        real(self, plan, *args, **kwargs)

    with patch.object(training.Trainer, "__init__", init):
        return jobs.run_job(plans, device)


def broken_timing(plan, device):
    from unittest.mock import patch

    from gnnbench.engine import jobs

    with patch.object(jobs, "time_alone", side_effect=OSError("no clock")):
        return jobs.try_timing(plan, device)


def fault_once(fuse):
    """Raise as a kernel's fault does, if the file `fuse` exists. Otherwise return the process's id."""
    if fuse.exists():
        fuse.write_text(str(break_cuda()))
        fuse.rename(fuse.with_name("blown"))
        raise RuntimeError("CUDA error: device-side assert")
    return os.getpid()


def in_thirds(plan, device):
    """These pieces depend on the whole pack: its last four runs alone would be cut otherwise."""
    return [list(range(first, len(plan.runs), 3)) for first in range(3)], "in thirds"


def hang(plan, device):
    time.sleep(3600)


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def break_cuda():
    from unittest.mock import Mock

    import torch

    torch.cuda.is_initialized, torch.cuda.synchronize = Mock(), Mock(side_effect=RuntimeError("device-side assert"))
    return os.getpid()


def fake_gpu(device):
    from gnnbench.engine.devices import Machine

    return Machine(True, 80 * 2**30, {"device": "a fake GPU"})
