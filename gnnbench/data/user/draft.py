"""A benchmark that is made from a user's data. All three ways in settle it, sum it up and write it down alike."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from gnnbench.data.dataset import Fold, Prepared, labelled
from gnnbench.data.describe import describe
from gnnbench.data.finishing import finish
from gnnbench.data.user.base import FileSource, Reading
from gnnbench.data.user.defaults import check_user_data, default_settings, wants_regression
from gnnbench.data.user.encoding import count
from gnnbench.data.user.options import flag
from gnnbench.errors import InputError
from gnnbench.spec.base import TaskName
from gnnbench.spec.benchmark import Benchmark
from gnnbench.spec.catalog import as_yaml
from gnnbench.spec.protocols import Drawn
from gnnbench.spec.sources import Source

CLASSES_SHOWN = 12


@dataclass(frozen=True, eq=False)
class Draft:
    benchmark: Benchmark
    reading: Reading
    settings: dict[str, Any]  # the keys of the benchmark file, without its name and data

    @classmethod
    def settle(
        cls,
        name: str,
        source: Source,
        read: Callable[[TaskName, bool | None], Reading],
        task: TaskName,
        /,
        *,
        metric: str | None,
        folds: int | None,
        grouped: bool | None = None,
        **settings: Any,
    ) -> Self:
        reading = read(task, wants_regression(metric))
        settings = default_settings(reading.dataset, task, metric, folds) | settings
        if grouped is not None:
            protocol = Benchmark.parse(settings | {"name": name, "data": source}).protocol
            if not isinstance(protocol, Drawn):
                raise InputError("--grouped and --no-grouped are for drawn folds of graphs, and have no effect here.")
            settings["protocol"] = protocol.model_dump(exclude_unset=True) | {"grouped": grouped}
        benchmark = Benchmark.parse(settings | {"name": name, "data": source})
        check_user_data(reading.dataset, benchmark)
        return cls(benchmark, reading, settings)

    def summary(self) -> list[str]:
        """Draw the folds, and return the lines that tell the user what was understood."""
        try:
            prepared = finish(self.benchmark, self.reading.dataset)
        except InputError as error:
            if self.benchmark.protocol.kind != "given":
                raise
            raise InputError(f"{error} With {flag('folds', 10)}, folds are drawn in place of the data's own.") from None
        return [*self.reading.notes, *_facts(prepared, self.reading.times)]

    def as_yaml(self, data: FileSource, folder: Path, named: bool = False) -> str:
        """Return the text of a benchmark file in `folder` that reads `data` just as this benchmark's data was read."""
        data = data.model_copy(update=self.reading.settled)
        # The last step of a path stays unresolved, so that a symbolic link to the data is kept as one.
        paths = {
            key: Path(os.path.relpath(path.parent.resolve() / path.name, folder)).as_posix()
            for key, path in data
            if isinstance(path, Path)
        }
        keys = {"source": data.source} | paths | data.model_dump(mode="json", exclude_defaults=True, exclude={*paths})
        settings = self.benchmark.model_dump(mode="json", include={*self.settings}, exclude_unset=True)
        head = ({"name": self.benchmark.name} if named else {}) | {"task": self.benchmark.task, "data": keys}
        content = as_yaml(head | {key: settings[key] for key in self.settings})
        return f"# A benchmark for `gnnbench run`. Paths are relative to this file.\n{content}"


def check_file_name(file: Path) -> None:
    if file.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"The benchmark file should end in .yaml, such as {file.stem or 'my'}.yaml, not {file.name}.")


def _facts(prepared: Prepared, times: Any) -> Iterator[str]:
    facts, benchmark, graphs = describe(prepared), prepared.benchmark, prepared.dataset.graphs
    aim = "prediction" if benchmark.task == "link" else "regression" if benchmark.regression else "classification"
    sizes = [count(facts["graphs"], "graph"), count(facts["nodes"], "node"), count(facts["edges"], "directed edge")]
    classes = sorted((facts["class_balance"] or {}).items(), key=lambda item: item[1])
    parts = {part.replace("_", " "): size for part, size in facts["first_fold"].items()}
    rare = [item for item in classes if item[1] < facts["folds"] and benchmark.protocol.kind == "cv"]
    several = facts["target"] == "labels"
    advice = "Merge them, use fewer folds, or for a quantity the metric mae."
    advice = "A fold's score leaves out the labels that have no positive in it." if several else advice
    twins = facts["twins"] or {}
    dataset = prepared.dataset
    known = np.isfinite(() if dataset.y is None else dataset.y)
    names = dataset.class_names if facts["target"] == "classes" else ()
    items = slice(None) if dataset.y is None else labelled(dataset.y)
    keys = {name: values[items] for name, values in dataset.split_keys.items()}
    groups = np.unique(keys.get("group", []), return_counts=True)[1]
    lines = {
        "Task": f"{benchmark.task} {aim}, scored by {benchmark.metric}",
        "Data": ", ".join(sizes),
        "Node kinds": benchmark.task == "link"
        and graphs.node_type is not None
        and f"{len(np.unique(graphs.node_type[graphs.edges[0]]))}; a non-link joins the same kinds as its link",
        "Features": f"{facts['features']:,} ({facts['feature_set']})",
        "Edges": facts["edge_features"]
        and count(facts["edge_features"], "feature")
        + ", weighted" * (graphs.edge_weight is not None)
        + "; models get those of training links, and never those of held-out links" * (benchmark.task == "link"),
        "Targets": dataset.target_names and _counts(list(zip(dataset.target_names, known.sum(axis=0), strict=True))),
        "Positives" if several else "Classes": _counts(list((facts["class_balance"] or {}).items())),
        "Positive": len(names) == 2
        and names[1] not in ("1", "true", "yes")
        and f"'{names[1]}'; the option `positive` can choose '{names[0]}'",
        "Gaps": known.ndim == 2 and not known.all() and f"{(~known).sum():,} of {known.size:,} labels",
        "Unlabelled": facts["unlabelled"] and count(facts["unlabelled"], benchmark.task),
        "Cleaned": _counts(list(facts["cleaned"].items())),
        "Twins": twins.get("graphs_with_a_twin")
        and f"{twins['graphs_with_a_twin']:,} graphs have one; {twins['crossing']:,} tests have one outside",
        "Related": (related := _tests_with_a_relative(prepared))
        and f"{count(related, 'test molecule')} with a repeat, salt or stereoisomer outside the test part",
        "Folds": f"{facts['protocol']}; the first has {', '.join(f'{size:,} {part}' for part, size in parts.items())}",
        "Times": "time" in keys and _time_ranges(keys["time"], times, parts),
        "Groups": len(groups) and f"{len(groups):,}; the largest has {count(groups.max(), benchmark.task)}",
        "Own split": prepared.dataset.given_folds and benchmark.protocol.kind != "given" and "not used",
        "Too rare": rare and f"{_counts(rare)}: missing from some folds. {advice}",
        "Unbalanced": benchmark.metric == "accuracy"
        and classes[-1][1] >= 0.8 * sum(size for _, size in classes)
        and f"always guessing '{classes[-1][0]}' scores at least 80%. Consider the metric roc_auc.",
    }
    return (f"{key + ':':<12}{text}" for key, text in lines.items() if text)


def _time_ranges(ranks: np.ndarray, times: Any, sizes: dict[str, int]) -> str:
    """The parts follow one another in time, so their sizes say where each ends."""
    parts = np.split(np.sort(ranks) - 1, np.cumsum([sizes["train"], sizes["val"]]))
    return "; ".join(f"{name} {times[part[0]]} to {times[part[-1]]}" for name, part in zip(sizes, parts, strict=False))


def _tests_with_a_relative(prepared: Prepared) -> int:
    """Drawn folds leave none by default, but a split by time, OGB's split and the user's own may."""
    if (parents := prepared.dataset.split_keys.get("parent")) is None:
        return 0
    folds = (fold for fold in prepared.folds if isinstance(fold, Fold))
    return sum(int(np.isin(parents[fold.test], parents[np.r_[fold.train, fold.val]]).sum()) for fold in folds)


def _counts(items: list[tuple[str, int]]) -> str:
    more = f" and {len(items) - CLASSES_SHOWN:,} more" if len(items) > CLASSES_SHOWN else ""
    return ", ".join(f"{name} ({size:,})" for name, size in items[:CLASSES_SHOWN]) + more
