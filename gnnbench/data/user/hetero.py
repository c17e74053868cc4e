"""Joins the kinds of node and the relations of a PyG `HeteroData` into the arrays of one graph."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gnnbench.data.user.arrays import NAMES, Arrays
from gnnbench.data.user.encoding import BAG_WIDTH
from gnnbench.data.user.index_splits import MASKS, index_names, pop_split
from gnnbench.data.user.limits import check_size
from gnnbench.data.user.options import ArrayOptions, flag
from gnnbench.data.user.pyg import WHERE, check_edges, given_masks, is_remark, refuse_split_links, to_numpy
from gnnbench.data.user.typed import Types
from gnnbench.errors import InputError, unknown
from gnnbench.spec.base import TaskName

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData


@dataclass(frozen=True, eq=False)
class _Store:
    """A kind of node, or a relation. Options call its attributes NAME_KEY, such as `movie_year`."""

    name: str
    rows: range  # its place among all nodes or all edges
    values: dict[str, Any]

    def array(self, key: str) -> np.ndarray | None:
        """Return a copy of an attribute if it has a row for each of this store's nodes or edges."""
        values = np.array(to_numpy(self.values[key]), ndmin=1) if key in self.values else None
        return values if values is not None and len(values) == len(self.rows) else None

    def required(self, key: str) -> np.ndarray:
        if (values := self.array(key)) is None or values.ndim > 2:
            raise InputError(f"{WHERE}: '{self.name}_{key}' should be a vector or matrix of {len(self.rows):,} rows.")
        return values


def typed_graph(data: Any) -> "HeteroData | None":
    """Return the `HeteroData` that `data` is or holds, if any."""
    from torch_geometric.data import Batch, Dataset, HeteroData

    graphs = (
        data.to_data_list() if isinstance(data, Batch) else data if isinstance(data, Dataset | list | tuple) else [data]
    )
    if not len(graphs) or not isinstance(graphs[0], HeteroData):
        return None
    if len(graphs) > 1:
        raise InputError(
            "Only a single HeteroData is read. For a graph task, convert each graph with to_homogeneous(), "
            f"and pass {flag('attributes', 'node_type', 'edge_type')}."
        )
    return graphs[0]


def gather_typed(
    graph: "HeteroData", data: Any, split: Any, options: ArrayOptions, task: TaskName | None
) -> tuple[Arrays, ArrayOptions]:
    """Return the arrays, and the options with the label and the types named. `data` may be the graph's data set."""
    kinds = _kinds(graph)
    labelled, label = (None, None) if task == "link" else _labelled(kinds.values(), options)
    links = task == "link" or (task is None and options.label is None and not labelled)
    relations, edge_index = _relations(graph, kinds, options, links)
    nodes = list(kinds.values())
    named = {"node_type": _type_of(nodes)} | ({} if links else {"edge_type": _type_of(relations)})
    attributes = (*options.attributes, *(key for key in named if not links and key not in options.ignore))
    named |= _take_ignored(graph, [*nodes, *relations], options)
    # These columns tell the kinds to models that do not take `node_type`.
    marks = [np.eye(len(nodes), dtype=bool)[named["node_type"]]] * (len(nodes) > 1)
    named |= _features("x", nodes, options, marks)
    if len(relations) > 1:
        named |= _features("edge_attr", relations, options, [])
    of_graph = dict(graph.stores[0])
    if labelled and label:
        named[f"{labelled.name}_{label}"] = labelled.required(label)
        del labelled.values[label]
        named |= _take_split(labelled, of_graph, data, split, options)
        options = options.model_copy(update={"label": f"{labelled.name}_{label}"})
    for store in nodes if links else ():
        for key in ("y", *MASKS, *index_names(store.values, ())):
            store.values.pop(key, None)
    of_graph = {key: np.zeros(0) for key, value in of_graph.items() if not is_remark([value])}
    for name, values in (*_common(relations).items(), *_others(relations), *_others(nodes), *of_graph.items()):
        if named.setdefault(name, values) is not values:
            raise InputError(f"{WHERE}: two of its arrays would be called '{name}'. Rename one of them.")
    node_names, edge_names = (np.array([store.name for store in stores], str) for stores in (nodes, relations))
    types = Types(node_names, edge_names, np.array(labelled.rows if labelled else (), np.int64))
    arrays = Arrays(WHERE, np.array([0, nodes[-1].rows.stop]), edge_index, named, types=types)
    return arrays, options.model_copy(update={"attributes": tuple(dict.fromkeys(attributes))})


def _kinds(graph: "HeteroData") -> dict[str, _Store]:
    stores, kinds, first = dict(graph.node_items()), {}, 0
    for name in dict.fromkeys([*stores, *(end for relation in graph.edge_types for end in relation[::2])]):
        with warnings.catch_warnings(action="ignore"):  # PyG warns of what the error below says.
            count = stores[name].num_nodes if name in stores else None
        if not count:
            raise InputError(f"{WHERE} has no known nodes of the kind '{name}'. Set data['{name}'].num_nodes.")
        values = {key: value for key, value in stores[name].items() if key != "num_nodes"}
        kinds[name], first = _Store(name, range(first, first + count), values), first + count
    check_size(WHERE, first, "nodes")
    return kinds


def _labelled(kinds: Iterable[_Store], options: ArrayOptions) -> tuple[_Store | None, str | None]:
    """Return the kind of node whose labels are predicted, and their key."""
    named = {f"{store.name}_{key}": (store, key) for store in kinds for key in store.values}
    named = {name: place for name, place in named.items() if name not in options.ignore}
    if options.label is not None:
        if options.label not in named:
            raise InputError(f"{WHERE}: {unknown('attribute of nodes', options.label, named)}")
        return named[str(options.label)]
    found = [name for name, (_, key) in named.items() if key == "y"]
    if len(found) > 1:
        raise InputError(
            f"{WHERE} has labels on {len(found)} kinds of node, and a task predicts those of one. "
            f"Keep one, as with {flag('ignore', *options.ignore, *found[1:])}."
        )
    return named[found[0]] if found else (None, None)


def _take_ignored(graph: "HeteroData", stores: list[_Store], options: ArrayOptions) -> dict[str, np.ndarray]:
    """Leave an empty array for each ignored attribute and relation, so that the reader knows its name."""
    names = list(map("_".join, graph.edge_types))
    for store in stores:
        for key in tuple(store.values):
            names.append(name := f"{store.name}_{key}")
            if name in options.ignore:
                del store.values[key]
    return {name: np.zeros(0) for name in names if name in options.ignore}


def _take_split(
    kind: _Store, of_graph: dict[str, Any], data: Any, split: Any, options: ArrayOptions
) -> dict[str, np.ndarray]:
    """Return the masks of the labelled kind."""
    masks = {key: to_numpy(kind.values.pop(key)).copy() for key in MASKS if key in kind.values}
    if masks and split is None:
        return masks
    own = pop_split(kind.values) or pop_split(of_graph, options.ignore)
    return given_masks(data, own if split is None else split, len(kind.rows), options, kind.name)


def _relations(
    graph: "HeteroData", kinds: Mapping[str, _Store], options: ArrayOptions, links: bool
) -> tuple[list[_Store], np.ndarray]:
    """Return the relations and their joint `edge_index`. A link task has no use for a relation's mere reverse."""
    relations, edges, first = list[_Store](), list[np.ndarray](), 0
    for (source, verb, target), store in graph.edge_items():
        name, values = f"{source}_{verb}_{target}", dict(store)
        if name in options.ignore:
            continue
        refuse_split_links([f"{name}_{key}" for key in values], options)
        ends = kinds[source].rows, kinds[target].rows
        pairs = to_numpy(values.pop("edge_index", ()))
        check_edges(pairs, len(ends[0]), len(ends[1]), f"{WHERE}, relation '{name}'")
        pairs = pairs + [[rows.start] for rows in ends]
        if links and edges and np.array_equal(np.unique(pairs[::-1], axis=1), np.unique(edges[0], axis=1)):
            continue
        relations.append(_Store(name, range(first, first := first + pairs.shape[1]), values))
        edges.append(pairs)
    if not first:
        raise InputError(f"{WHERE} has no edges.")
    if links and len(relations) > 1:
        others = [name for name in map("_".join, graph.edge_types) if name != relations[0].name]
        raise InputError(
            f"{WHERE} has several relations, and a link task would mix their links in one score. Keep one, as with "
            f"{flag('ignore', *dict.fromkeys([*options.ignore, *others]))}, or give data.to_homogeneous() to mix them."
        )
    return relations, np.hstack(edges)


def _type_of(stores: list[_Store]) -> np.ndarray:
    return np.repeat(range(len(stores)), [len(store.rows) for store in stores])


def _features(key: str, stores: list[_Store], options: ArrayOptions, marks: list[np.ndarray]) -> dict[str, np.ndarray]:
    """Take each store's features, and give them columns of their own. Equally wide words or embeddings share theirs."""
    groups: dict[object, dict[_Store, np.ndarray]] = {}
    for store in stores:
        if key in store.values and len(store.rows):
            values = store.required(key).reshape(len(store.rows), -1)
            groups.setdefault(values.shape[1] if values.shape[1] >= BAG_WIDTH else store, {})[store] = values
            del store.values[key]
    given = {f"{store.name}_{key}": values for group in groups.values() for store, values in group.items()}
    if text := [name for name, values in given.items() if values.dtype.kind not in "biuf"]:
        raise InputError(f"{WHERE}: '{text[0]}' should hold numbers. Encode it, or give it another name.")
    whole = [name for name, values in given.items() if values.dtype.kind in "iu" and values.max(initial=0) > 1]
    if whole and options.codes is not False and any(values.dtype.kind == "f" for values in given.values()):
        raise InputError(
            f"{WHERE}: '{whole[0]}' holds integers, which could be codes of categories or quantities, beside floats. "
            "Encode codes one-hot, or pass --no-codes to compute with them."
        )
    total = stores[-1].rows.stop
    check_size(WHERE, total * sum(next(iter(group.values())).shape[1] for group in groups.values()), "feature values")
    blocks = [*(_padded(group, total) for group in groups.values()), *marks]
    return {key: np.hstack(blocks)} if blocks else {}


def _common(relations: list[_Store]) -> dict[str, np.ndarray]:
    """Take the attributes that all relations have alike, such as `edge_weight`. These keep their names."""
    common = {}
    for key in tuple(relations[0].values):
        parts = [values for store in relations if (values := store.array(key)) is not None]
        if len(parts) == len(relations) and len({part.shape[1:] for part in parts}) == 1:
            common[key] = np.concatenate(parts)
            for store in relations:
                del store.values[key]
    return common


def _others(stores: list[_Store]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield what is left, so that the reader can ask about it."""
    for store in stores:
        for key, given in store.values.items():
            if key not in NAMES and not is_remark([given]):
                values, name = store.array(key), f"{store.name}_{key}"
                yield name, np.zeros(0) if values is None else _padded({store: values}, stores[-1].rows.stop)


def _padded(parts: Mapping[_Store, np.ndarray], total: int) -> np.ndarray:
    """Put each part in its store's rows. All other rows get the median, which, unlike 0, is never an outlier."""
    given = np.concatenate(list(parts.values()))
    padded = np.empty((total, *given.shape[1:]), given.dtype)
    if 0 < len(given) < total:
        middle = (pd.notna(given).sum(axis=0, keepdims=True) - 1) // 2  # Gaps are sorted last.
        padded[:] = np.take_along_axis(np.sort(given, axis=0), middle, axis=0)
    for store, values in parts.items():
        padded[store.rows.start : store.rows.stop] = values
    return padded
