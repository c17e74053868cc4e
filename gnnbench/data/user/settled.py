"""Spells out the roles that the columns of a user's tables were given, for the benchmark file."""

from collections.abc import Collection
from typing import Any

from gnnbench.data.user.feature_columns import CATEGORICAL, NUMERIC
from gnnbench.data.user.roles import Roles
from gnnbench.data.user.table import plain
from gnnbench.spec.base import TaskName


def settled_options(
    edges: Roles, nodes: Roles | None, graphs: Roles | None, graph_columns: Collection[Roles], task: TaskName
) -> dict[str, Any]:
    """Return the options that spell out every role, and under which these files give the same data set.

    If some column cannot be told from another by its name or by its position, nothing is spelt out.
    """
    tables = [roles for roles in (edges, nodes, graphs) if roles]
    labelled, given = tables[-1], edges.options
    if any(None in roles.references() for roles in tables):
        return {}
    # A column that the user both chose and ignored was used, and `guess: false` would refuse it.
    unused = [name for name in given.ignore if not any(roles.uses(name) for roles in tables)]
    options: dict[str, Any] = {"guess": False, "ignore": tuple(unused), "weight": edges.reference("weight")}
    options |= {"edge_source": edges.reference("source"), "edge_target": edges.reference("target"), "label": None}
    if task != "link":
        options |= settled_labels(labelled)
    if nodes:
        options |= {"id": nodes.reference("id"), "features": nodes.references(NUMERIC, CATEGORICAL)}
        options["node_type"] = None if nodes.type_column is None else nodes.table.reference(nodes.type_column)
    # A name in `categorical` counts in every table, so a feature that is named like the label goes by position.
    labels = set(map(plain, labelled.references("label"))) if task != "link" else set()
    options["categorical"] = given.categorical + tuple(
        roles.table.reference(column, by_name=plain(roles.table.reference(column)) not in labels)
        for roles in tables
        for column, role in roles.taken.items()
        if role == CATEGORICAL and column not in roles.categorical
    )
    for roles in tables:
        declared, features = roles.find(options["categorical"]), {NUMERIC: False, CATEGORICAL: True}
        if any(features[role] != (column in declared) for column, role in roles.taken.items() if role in features):
            return {}
    return options | _across_files(tables, graph_columns)


def settled_labels(roles: Roles) -> dict[str, Any]:
    """Return the options `label` and `split`."""
    labels = roles.references("label")
    masks = tuple(None if mask is None else roles.table.reference(mask) for mask in roles.masks)
    return {
        "label": labels if len(labels) > 1 else labels[0],
        "split": masks if any(masks) else roles.reference("split"),
    }


def _across_files(tables: list[Roles], graph_columns: Collection[Roles]) -> dict[str, Any]:
    """Return `graph` or `header`. Each holds for all files, so it is left open unless one value suits them all."""
    with_header = [roles for roles in tables if roles.table.header]
    if with_header == tables:
        names = {roles.reference("graph") for roles in graph_columns}
        return {"graph": names.pop()} if len(names) == 1 else {}
    # `header: false` spares a file only if one of its columns is given by a name that is not a number.
    spared = all(any(name and not str(name).isdecimal() for name in roles.references()) for roles in with_header)
    return {"header": False} if spared else {}
