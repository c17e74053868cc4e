"""Checks and encodes named arrays, whether they come from an .npz file or from PyG."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gnnbench.data.dataset import is_labelled
from gnnbench.data.edges import within_unit_square
from gnnbench.data.structural import is_named_like_encoding
from gnnbench.data.user.array_leaks import USE_A_TRANSFORM, ArrayLeaks
from gnnbench.data.user.assembly import Edges, assemble
from gnnbench.data.user.attributes import Attributes, name_problem
from gnnbench.data.user.base import Reading
from gnnbench.data.user.encoding import (
    BAG_WIDTH,
    Encoded,
    Locate,
    as_float32,
    encode_features,
    folds_from_masks,
    name_features,
)
from gnnbench.data.user.index_splits import MASKS, SPLIT_NAMES, is_named_like_split
from gnnbench.data.user.label_matrix import encode_matrix
from gnnbench.data.user.labels import Labels, encode_labels, settle_unlabelled, without
from gnnbench.data.user.limits import check_size
from gnnbench.data.user.options import ArrayOptions, Column, flag
from gnnbench.data.user.split_columns import (
    SplitKeys,
    check_one_split,
    first_appearances,
    keys_of_array,
    times_of_links,
)
from gnnbench.data.user.typed import Types
from gnnbench.errors import InputError, unknown
from gnnbench.spec.base import TaskName

# These only name or number things, so no model misses them.
NAMES = ("id", "idx", "index", "name", "n_id", "e_id", "node_id", "graph_id", "smiles", "node_names", "attr_names")
# These bound the codes of molecules: ZINC's atom types, OGB's atomic numbers, PyG's bond types, and all other columns.
ATOM_TYPES, ELEMENTS, BOND_TYPES, FEW_CODES = 32, 119, 22, 12
OGB_WIDTH, BOND_WIDTH = 9, 3


@dataclass(frozen=True, eq=False)
class Arrays:
    """A user's arrays as they were given, before any check."""

    where: str  # This names the data in messages.
    node_ptr: np.ndarray
    edge_index: np.ndarray  # [2, edges]
    named: dict[str, np.ndarray]  # They go by PyG's names, and each has a row per node, edge or graph.
    class_names: Sequence[str] = ()  # indexed by label
    coded: Sequence[str] = ("x", "edge_attr")  # Small integers in these are codes by PyG's custom.
    types: Types | None = None  # This is set if the arrays were joined from several kinds of node.

    def read(self, options: ArrayOptions, task: TaskName, regression: bool | None) -> Reading:
        return _Reader(self, options, task).read(regression)


class _Reader:
    def __init__(self, arrays: Arrays, options: ArrayOptions, task: TaskName) -> None:
        self.arrays, self.options, self.task, self.where = arrays, options, task, arrays.where
        self.nodes, index = int(arrays.node_ptr[-1]), arrays.edge_index
        check_size(self.where, self.nodes, "nodes")
        if index.ndim != 2 or len(index) != 2 or index.dtype.kind not in "iu":
            found = f"{index.dtype} {list(index.shape)}"
            raise InputError(f"{self.where}: the edges should be pairs of integers, not {found}.")
        if index.size and not 0 <= index.min() <= index.max() < self.nodes:
            raise InputError(f"{self.where}: an edge names a node that does not exist. There are {self.nodes:,}.")
        self.edges = index.shape[1]
        check_size(self.where, self.edges, "edges")
        if task != "graph" and len(arrays.node_ptr) > 2:
            raise InputError(f"{self.where} holds several graphs, so its task is graph, not {task}. Set --task.")
        if options.bipartite and task != "link":
            raise InputError(f"--bipartite chooses the non-links of a link task, and has no effect on a {task} task.")
        if options.graph_features and task != "graph":
            raise InputError(f"--graph-features is for graph tasks, but the task is {task}.")
        if options.group is not None and task == "link":
            raise InputError("Links are split at random or by --time, so --group has no effect. Remove it.")
        check_one_split(options)
        self.roles: dict[str, str] = {}
        self.ignored = list(map(self._require, options.ignore))

    def read(self, regression: bool | None) -> Reading:
        options, arrays, linking = self.options, self.arrays, self.task == "link"
        label = self._take_for_items("label", options.label, "y")
        split_by = self._take("time", options.time) or self._take("group", options.group)
        node_names = self._take_all("node features", options.features, "x")
        self._take("weight", options.weight)  # A chosen weight is no feature by default.
        edge_names = self._take_all("edge features", options.edge_features, "edge_attr")
        graph_names = self._take_all("graph features", options.graph_features)
        weight = self._take("weight", options.weight, "edge_weight", *["weight"] * (not options.legacy))
        pos = self._complete(self._take("positions", None, "pos"), self.nodes, "positions")
        if pos is not None and pos.shape[1] != 2:
            node_names, pos = [*node_names, "pos"], None
            self.roles["pos"] = "appended to the node features, since only two columns can be positions"
        typed = self._take("node types", options.node_type, *["node_type"] * linking, shared=True)
        masks = [self._take_for_items("split", None, name) for name in MASKS]
        attributes = self._take_attributes()
        self._refuse_unused()
        if edge_names and weight is None and options.edge_features is None and not options.legacy:
            self._refuse_possible_weights(edge_names[0])

        nodes = self._features(node_names, self.nodes, "node features")
        weights = self._complete(weight, self.edges, "edge weights")
        if weights is not None and weights.shape[1] > 1:
            raise InputError(f"{self.where}: each edge needs one weight. Name other values in --edge-features.")
        edge_features = self._features(edge_names, self.edges, "edge features")
        labels = {} if linking else self._labels_and_folds(label, masks, regression)
        graph_features = self._features(graph_names, len(arrays.node_ptr) - 1, "graph features")
        kinds = nodes.kinds + edge_features.kinds + graph_features.kinds
        if options.codes and not options.legacy and "code" not in kinds:
            raise InputError(f"{self.where}: no feature is an integer, so --codes has no effect. Convert the codes.")
        counts = {"code" if set(nodes.kinds) == {"code"} else "feature": self._width(node_names)}
        sources = {
            "x": [] if graph_names else node_names,
            "edge_attr": edge_names or [name for name in [weight] if name == "edge_attr"],
        }
        flat = tuple(key for key, names in sources.items() if [arrays.named[name].ndim for name in names] == [1])
        edges = Edges(
            arrays.edge_index, None if weights is None else weights[:, 0], edge_features, self._locate("edges")
        )
        keys, of_edges = SplitKeys({}), attributes.of_edges
        if split_by and linking:
            keys = self._split_keys(split_by, np.ones(self.edges, bool), "edge")
            edges, kept = first_appearances(edges, keys.of_rows["time"], self.nodes, options)
            of_edges = {name: values[kept] for name, values in of_edges.items()}
        dataset = assemble(
            nodes,
            edges,
            arrays.node_ptr,
            options,
            self.task,
            pos=pos if pos is None or options.legacy else within_unit_square(pos),
            listed_types=None if typed is None else self._rows(typed, self.nodes, "node types", "biufU")[:, 0],
            graph_features=graph_features,
            attributes=replace(attributes, of_edges=of_edges),
            feature_set=name_features(counts | {"graph feature": self._width(graph_names)}),
            flat=() if options.legacy else flat,
            **{"y": None} | labels,
        )
        if arrays.types:
            dataset = arrays.types.completed(dataset, arrays.named["node_type"])
        if split_by and dataset.y is not None:
            keys = self._split_keys(split_by, is_labelled(dataset.y), self.task)
            dataset = replace(dataset, split_keys=keys.of_rows)
        elif split_by:
            of_links = times_of_links(dataset.graphs, edges.index, keys.of_rows["time"][kept])
            dataset = replace(dataset, split_keys={"time": of_links})
        if not options.legacy:
            leaks = ArrayLeaks(dataset, arrays.edge_index, options, self.task, self.where)
            of_nodes = [*node_names, *attributes.of_nodes, *["pos"] * (pos is not None)]
            leaks.refuse_encodings({name: arrays.named[name] for name in of_nodes})
            if weight and weights is not None:
                leaks.refuse_weights(weight, weights[:, 0])
            leaks.refuse_features("features", node_names, nodes.x)
            leaks.refuse_features("edge_features", edge_names, edge_features.x)
            secrets = {name: arrays.named[name] for name in [label, *masks] if name and not linking}
            leaks.refuse_attributes(attributes, secrets)
        return Reading(dataset, {}, self._notes(), keys.times)

    def _split_keys(self, name: str, needed: np.ndarray, noun: str) -> SplitKeys:
        values, role = self.arrays.named[name], self.roles[name]
        if not len(values) == values.size == len(needed):
            raise InputError(f"{self.where}: '{name}' should hold one {role} for each of the {len(needed):,} {noun}s.")
        return keys_of_array(role, name, values.ravel(), needed, self.where)

    def _require(self, choice: Column) -> str:
        if str(choice) not in self.arrays.named:
            raise InputError(f"{self.where}: {unknown('array', choice, self.arrays.named)}")
        return str(choice)

    def _take(self, role: str, choice: Column | None, *usual: str, shared: bool = False) -> str | None:
        """Give the role to the chosen array, or else to a free one with a usual name. A `shared` one may have two."""
        free = (name for name in usual if name in self.arrays.named and name not in self.ignored)
        name = (
            next((n for n in free if shared or n not in self.roles), None) if choice is None else self._require(choice)
        )
        if name is None:
            return None
        earlier = "ignored" if name in self.ignored else self.roles.setdefault(name, role)
        if earlier != role and not shared:
            raise InputError(f"{self.where}: '{name}' cannot be both {earlier} and {role}.")
        return name

    def _take_for_items(self, role: str, choice: Column | None, usual: str) -> str | None:
        """A link task has no use for the nodes' labels and masks. Those of edges stay free, and so are asked about."""
        if self.task != "link":
            return self._take(role, choice, usual)
        of_edges = len(self.arrays.named.get(usual, ())) == self.edges != self.nodes
        return self._take("not used", choice, *[usual] * (not of_edges))

    def _take_all(self, role: str, chosen: Sequence[Column] | None, *usual: str) -> list[str]:
        names = [self._take(role, None, *usual)] if chosen is None else [self._take(role, name) for name in chosen]
        return [name for name in names if name]

    def _take_attributes(self) -> Attributes:
        """An attribute may be a feature or the weight as well, which is how the baselines get it."""
        named = {name: self.arrays.named[name] for name in map(self._require, self.options.attributes)}
        for name in named:
            self._take("attributes", name, shared=name not in self.ignored and self.roles.get(name) != "label")
        return Attributes.checked(named, self.nodes, self.edges, self.task, self.where)

    def _refuse_unused(self) -> None:
        """Stop at an array that nothing reads, since the user's model may count on it."""
        for name, values in () if self.options.legacy else self.arrays.named.items():
            if name in (*self.roles, *self.ignored, *NAMES) or (name == "y" and self.options.label is not None):
                continue
            leaving, uses = f"leave it out with {flag('ignore', *self.ignored, name)}.", []
            if self.task == "link" and is_named_like_encoding(name):
                raise InputError(
                    f"{self.where} has '{name}', and an encoding of the whole graph gives away the held-out links. "
                    f"{USE_A_TRANSFORM}, and {leaving}"
                )
            if (
                len(values) in (self.nodes, self.edges)
                and values.dtype.kind in "biuf"
                and not name_problem(name, self.task)
            ):
                uses.append(f"hand it to models by name with {flag('attributes', *self.options.attributes, name)}, ")
            choices = [("features", "x", self.nodes), ("edge_features", "edge_attr", self.edges)]
            for key, usual, rows in choices + [("graph_features", "", self._items())] * (self.task == "graph"):
                if len(values) == rows:
                    taken = getattr(self.options, key) or [usual] * (usual in self.roles)
                    uses.append(f"make it {key.replace('_', ' ')} with {flag(key, *taken, name)}, ")
            if len(values) == values.size == self.edges:
                uses.append(f"weigh the edges by it with {flag('weight', name)}, ")
            if len(values) == self._items() and "label" not in self.roles.values():
                uses.append(f"predict it with {flag('label', name)}, ")
            raise InputError(
                f"{self.where} has '{name}', which no model would get. You can {''.join(uses)}{'or ' * bool(uses)}"
                + leaving
                + f" {SPLIT_NAMES}" * (self.task != "link" and is_named_like_split(name))
                + f" If it was computed from the links, it gives away the held-out ones. {USE_A_TRANSFORM}."
                * (self.task == "link")
            )

    def _refuse_possible_weights(self, name: str) -> None:
        """Many PyG data sets keep their weights in `edge_attr`, and a feature is centred while a weight is not."""
        values = self.arrays.named[name]
        if values.ndim == 1 and values.dtype.kind == "f" and (values >= 0).all() and not np.isin(values, (0, 1)).all():
            raise InputError(
                f"{self.where}: '{name}' has one number for each edge, which could be its weight or a feature. "
                f"Pass {flag('weight', name)} to keep it positive, or {flag('edge_features', name)} to standardise it."
            )

    def _notes(self) -> tuple[str, ...]:
        groups: dict[str, list[str]] = {}
        for name in self.arrays.named:
            groups.setdefault(self.roles.get(name, "not used"), []).append(repr(name))
        roles = (f"  {role}: {', '.join(names)}" for role, names in groups.items())
        return self.where, *roles, *(self.arrays.types.notes() if self.arrays.types else ())

    def _width(self, names: Sequence[str]) -> int:
        return sum(int(np.prod(self.arrays.named[name].shape[1:])) for name in names)

    def _items(self) -> int:
        if self.arrays.types and len(self.arrays.types.labelled_nodes):
            return len(self.arrays.types.labelled_nodes)
        return len(self.arrays.node_ptr) - 1 if self.task == "graph" else self.nodes

    def _locate(self, noun: str) -> Locate:
        return lambda row: f"{self.where}, row {row} of the {noun}"

    def _rows(self, name: str, rows: int, noun: str, kinds: str = "biuf") -> np.ndarray:
        values = self.arrays.named[name]
        if values.ndim not in (1, 2) or len(values) != rows or values.dtype.kind not in kinds:
            found = f"{values.dtype} {list(values.shape)}"
            raise InputError(f"{self.where}: the {noun} '{name}' should be {rows:,} rows of numbers, not {found}.")
        if values.dtype.kind == "f" and values.size:
            as_float32(values, self._locate(noun))
        return values[:, None] if values.ndim == 1 else values

    def _complete(self, name: str | None, rows: int, noun: str) -> np.ndarray | None:
        if name is None:
            return None
        matrix = self._rows(name, rows, noun).astype(np.float64)
        if len(gaps := np.argwhere(np.isnan(matrix))):
            raise InputError(f"{self._locate(noun)(int(gaps[0, 0]))} is NaN. Give it a value.")
        return matrix

    def _features(self, names: Sequence[str], rows: int, noun: str) -> Encoded:
        blocks, categories, codes = [np.zeros((rows, 0), np.float32)], [], list[int]()
        for name in names:
            values = self._rows(name, rows, noun, "biufU")
            if values.dtype.kind == "U":
                categories += [np.unique(column, return_inverse=True)[1] for column in values.T]
                continue
            if self._are_codes(name, values):
                first = sum(block.shape[1] for block in blocks)
                codes += range(first, first + values.shape[1])
            blocks.append(values)
        return encode_features(np.hstack(blocks), categories, self.where, self.options.legacy, codes)

    def _are_codes(self, name: str, values: np.ndarray) -> bool:
        """PyG's models embed integers, as they do the atom types of molecules, and compute with floats."""
        if values.dtype.kind not in "iu" or self.options.codes is False or self.options.legacy or not values.size:
            return False
        low, high, width = values.min(), values.max(), values.shape[1]
        if self.options.codes:
            if low < 0 or high >= 2**24:
                raise InputError(f"{self.where}: the codes '{name}' run from {low} to {high}. Number them from 0.")
            return True
        # These are quantities, one-hot rows, or the counts of words or pixels.
        customary = name in self.arrays.coded
        if low < 0 or (high <= 1 and (width > 1 or not customary)) or width >= BAG_WIDTH:
            return False
        if not customary or values.dtype == np.uint8 or not (high <= 1 or self._like_molecules(name, values)):
            raise InputError(
                f"{self.where}: '{name}' holds integers up to {high:,}, which could be codes of categories or "
                "quantities. Pass --codes to embed them, or --no-codes to compute with them."
            )
        return True

    def _like_molecules(self, name: str, values: np.ndarray) -> bool:
        """Only many graphs with a molecule's few codes leave no doubt. Other integers may as well be ages or counts."""
        first, *others = values.max(axis=0)
        limit = ELEMENTS if values.shape[1] == OGB_WIDTH else FEW_CODES if others or values.min() > 1 else ATOM_TYPES
        if name == "edge_attr" and values.shape[1] == BOND_WIDTH:
            limit = BOND_TYPES
        return self.task == "graph" and first < limit and max(others, default=0) < FEW_CODES

    def _labels_and_folds(self, name: str | None, splits: Sequence[str | None], regression: bool | None) -> dict:
        if name is None:
            raise InputError(f"{self.where} has no labels. Name them with --label, or choose the task link.")
        masks = self._masks(splits)
        y, names = settle_unlabelled(self._labels(name, regression), masks, self.options, self._locate("labels"))
        if names and all(label.isdecimal() and int(label) < len(self.arrays.class_names) for label in names):
            names = tuple(self.arrays.class_names[int(label)] for label in names)
        return {"y": y, "class_names": names, "given_folds": folds_from_masks(masks, y)}

    def _labels(self, name: str, regression: bool | None) -> Labels:
        values, legacy = self._rows(name, self._items(), f"{self.task} labels", "biufU"), self.options.legacy
        if values.shape[1] > 1:
            return encode_matrix(values, regression, self.options, self._locate("labels"))
        values = values[:, 0]
        if values.dtype.kind == "U":
            if regression:
                raise InputError(f"{self.where}: the labels are text. Choose a metric for classes, such as accuracy.")
            words = np.unique(values[values != ""])
            return np.where(values == "", -1, np.searchsorted(words, values)), tuple(words.tolist())
        if regression is None and values.dtype.kind == "f":
            markers = [float(label) for label in map(str, self.options.unlabelled or ()) if label[1:].isdecimal()]
            regression = not (np.isnan(values) | np.isin(values, (0, 1, *markers))).all()
        y, names = encode_labels(values, regression, self._locate("labels"), legacy)
        if legacy and self.task == "node" and set(names) - {"-1", "1"}:
            return without((y, names), [label for label in names if int(label) < 0])
        return y, names

    def _masks(self, names: Sequence[str | None]) -> list[np.ndarray]:
        """Return three bool [splits, rows] masks. An absent mask is empty, and a single one serves all splits."""
        if not any(names):
            return []
        rows = self._items()
        masks = [np.atleast_2d(self.arrays.named[name].T) if name else np.zeros((1, rows)) for name in names]
        splits = max(map(len, masks))
        for mask in masks:
            if mask.shape not in ((1, rows), (splits, rows)) or not np.isin(mask, (0, 1)).all():
                raise InputError(
                    f"{self.where}: a split mask is {mask.dtype} {list(mask.shape)}. "
                    f"Each needs {rows:,} booleans per split, and all need the same number of splits."
                )
        return [np.broadcast_to(mask.astype(bool), (splits, rows)) for mask in masks]
