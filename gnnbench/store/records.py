"""What the ledger holds. Changing a record changes the ledger's format."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from gnnbench.spec.base import Frozen, Params
from gnnbench.spec.benchmark import Published, Task

if TYPE_CHECKING:
    import numpy as np

Stage = Literal["search", "final"]
CURVES = ("train_loss", "val_loss", "val")


class DataRecord(Frozen):
    digest: str
    split_digests: list[str]  # of the folds that were run
    total_folds: int  # in the benchmark; more than were run if `--folds` cut it down
    protocol: str
    pairing: Literal["corrected", "paired", "single"]
    test_train_ratio: float  # mean size of the test part over that of the training part
    feature_set: str
    class_names: list[str]


class Speed(Frozen):
    """From a short timing of one run alone."""

    seconds_per_epoch: float
    edges_per_second: float
    device: str


class ResultRecord(Frozen):
    """One leaderboard row: a model on a benchmark under one resolved set of settings."""

    key: str
    benchmark: str
    version: int
    task: Task
    metric: str
    model: str  # the row's name, such as gcn[hidden=64]
    state: Literal["running", "finished", "skipped", "missing data", "failed"]
    reason: str = ""  # why it was skipped, missing, or failed before any run
    trials: int  # the budget per fold, also for a model with nothing to tune
    seeds: int
    seed: int
    overrides: Params = {}  # folds, epochs, patience and wave, where the user or the suite set them
    data: DataRecord | None = None  # None if the data is missing
    published: Published | None = None
    speed: Speed | None = None
    # What `verify` and `inspect` rebuild the result from.
    definition: dict[str, Any] = {}
    model_reference: str = ""
    model_digest: str = ""


@dataclass(frozen=True)
class RunRecord:
    key: str
    seed: int
    params: Params
    status: Literal["ok", "diverged", "failed"]
    reason: str = ""
    epochs: int = 0
    best_epoch: int | None = None  # counted from 1
    val: float | None = None
    val_loss: float | None = None
    test: float | None = None  # final runs only
    metrics: dict[str, float] = field(default_factory=dict)  # every test metric
    parameters: int = 0
    seconds: float = 0.0
    curves: "np.ndarray | None" = None  # float32 [epochs, CURVES]
    # Final runs: float32 [test items, classes] class scores, or [test items] values or link scores.
    predictions: "np.ndarray | None" = None


@dataclass(frozen=True)
class PackRecord:
    key: str
    manifest: dict[str, Any]  # its runs in order, and all else that its bits depend on
    path: str  # how it was executed, such as "packed" or "alone"
    note: str  # why, or that it was split for lack of memory
    environment: dict[str, str]  # library versions, device, commit, image
    runs: list[RunRecord]
