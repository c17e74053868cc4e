"""The records that the ledger holds.

Records refuse unknown keys. A new key therefore needs a higher `ledger.FORMAT_VERSION`, so that an older gnnbench
refuses the folder with a clear message, and a migration that fills the key in for older records.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from pydantic import model_validator

from gnnbench.spec.base import Frozen, Params
from gnnbench.spec.benchmark import Published, TaskName

Stage = Literal["search", "final"]
# The rules by which users' models are trained and all are searched. Under rules 1, a final softmax got a second one,
# a search could undo a fixed value, and the spaces were narrower.
RULES = 2
NO_SEARCH = "no search"  # This is how given choices were made if they were only a recipe.
CURVES = ("train_loss", "val_loss", "val")


def standardised_in_format_1(feature_set: str) -> bool:
    """Format 1 had no key `standardised`, and said so only at the end of the features' description."""
    return feature_set.endswith(", standardised")


class DataRecord(Frozen):
    """The data and folds that a result was scored on."""

    digest: str
    split_digests: list[str]  # one for each fold that was run
    total_folds: int  # in the benchmark, so more than were run if `--folds` cut it down
    protocol: str
    pairing: Literal["corrected", "paired", "single"]
    test_train_ratio: float  # the mean size of the test part over that of the training part
    feature_set: str  # a description for captions
    standardised: bool  # Scaling is fitted on each fold's training part, so the digest does not show it.
    class_names: list[str]
    target: str = ""  # its kind, such as "labels"; empty in format 1
    # Short phrases, such as "weights divided by their mean", for the steps that the digest does not show.
    preprocessing: list[str] = []
    test_size: float | None = None  # the mean number of test items or true test links in a fold; None in format 1
    validated: list[int] = []  # the number of items that validate in each fold; empty in format 1

    @model_validator(mode="before")
    @classmethod
    def _migrate_from_format_1(cls, given: Any) -> Any:
        if isinstance(given, dict) and "standardised" not in given:
            return given | {"standardised": standardised_in_format_1(str(given.get("feature_set")))}
        return given


class Speed(Frozen):
    """A model's speed, from a short timing of one run that trained alone."""

    seconds_per_epoch: float
    edges_per_second: float
    device: str


class AblationRecord(Frozen):
    """How a result's data differs from its benchmark's."""

    settings: Params  # those of `edges` and `features` that are not `given`
    version: int  # of the code that made the data
    moved: float | None = None  # the share of the edges that are no longer there after rewiring
    notes: list[str] = []  # Each sentence names something of the true data that the model still sees.


class ResultRecord(Frozen):
    """One leaderboard row: a model on a benchmark under one resolved set of settings."""

    key: str
    benchmark: str
    version: int
    task: TaskName
    metric: str
    model: str  # the row's name, such as gcn[hidden=64]
    state: Literal["running", "finished", "skipped", "missing data", "failed"]
    reason: str = ""  # why it was skipped, lacks data, or failed before any run
    trials: int  # the budget per fold, even for a model with nothing to tune
    seeds: int
    seed: int
    # These are folds, epochs, patience, wave and max_params where they were set, prune if it is on, and chosen_by if
    # a suite gave each fold's choice.
    overrides: Params = {}
    data: DataRecord | None = None  # None if the data is missing
    published: Published | None = None
    speed: Speed | None = None
    ignores_weights: bool = False  # whether the edges have weights that this model cannot use
    rules: int = 1  # This is RULES as it was when the result was made.
    # `verify` and `inspect` rebuild the result from these five.
    definition: dict[str, Any] = {}
    model_reference: str = ""
    model_digest: str = ""
    transform: dict[str, Any] = {}  # the name, digest and steps of the model's transform, if it has one
    ablation: AblationRecord | None = None

    @property
    def searched(self) -> bool:
        """Whether a search chose the hyperparameters, be it its own or an earlier one whose choices it was given."""
        return self.trials > 0 or not str(self.overrides.get("chosen_by", NO_SEARCH)).startswith(NO_SEARCH)

    @property
    def pruned(self) -> bool:
        """Whether its budget was one with pruning, even if this model had nothing to prune."""
        return bool(self.overrides.get("prune"))


@dataclass(frozen=True)
class RunRecord:
    """One training, which is either a trial of the search or a final run.

    A trial has a record for each rung that it reaches, whose epochs, seconds and curves include the earlier ones.
    """

    key: str
    seed: int
    params: Params
    status: Literal["ok", "pruned", "diverged", "failed"]
    reason: str = ""
    epochs: int = 0
    best_epoch: int | None = None  # counted from 1
    val: float | None = None
    val_loss: float | None = None
    test: float | None = None  # only for final runs
    metrics: dict[str, float] = field(default_factory=dict)  # every test metric, by name
    parameters: int = 0
    seconds: float = 0.0
    curves: np.ndarray | None = None  # float32 [epochs, CURVES]
    # Only final runs keep these: [test items, classes] class scores, or [test items] values or link scores.
    predictions: np.ndarray | None = None
    pack: str = ""  # Only a record that is read from the ledger has its pack's key.


@dataclass(frozen=True)
class PackRecord:
    """Runs that were trained together."""

    key: str
    manifest: dict[str, Any]  # its runs in order, and everything else that is needed to repeat it to the bit
    path: str  # how it was executed, such as "packed" or "alone"
    note: str  # why it took that path, or that it was split for lack of memory
    environment: dict[str, str]  # library versions, device, commit and container image
    runs: list[RunRecord]
