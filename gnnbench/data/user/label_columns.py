"""Reads what is to be predicted from a table: one column of classes or numbers, or several with gaps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gnnbench.data.dataset import is_labelled
from gnnbench.data.user.labels import Labels, settle_unlabelled, spelt
from gnnbench.data.user.options import Column, ColumnOptions, flag
from gnnbench.data.user.roles import Roles
from gnnbench.errors import InputError, unknown

LABELS = ("label", "class")  # the usual names of the column
_YES, _NO = ("1", "true", "yes"), ("0", "-1", "false", "no")
_NAME_YES = "name the one that means yes with --positive"


@dataclass(frozen=True, eq=False)
class Targets:
    """The labels and the masks of the split, with an entry for each row of the table."""

    y: np.ndarray
    masks: list[np.ndarray]
    class_names: tuple[str, ...] = ()
    target_names: tuple[str, ...] = ()


def label_names(options: ColumnOptions) -> list[Column]:
    """Return every name that `label` may mean, since a comma may part two names or belong to one."""
    whole = _listed(options.label)
    return list(dict.fromkeys([*whole, *(name for choice in whole for name in _parts(choice))]))


def take_labels(roles: Roles) -> list[int]:
    """Give the role to the columns that the user chose, if any."""
    table = roles.table
    chosen = [[choice] if table.find(choice) is not None else _parts(choice) for choice in _listed(roles.options.label)]
    return [roles.assign("label", table.require(name)) for names in chosen for name in names]


def read_targets(roles: Roles, columns: Sequence[int], regression: bool | None) -> Targets:
    """With no `columns`, take one that has a usual name."""
    table = roles.table
    if not columns:
        if (usual := roles.take("label", None, LABELS)) is None:
            raise InputError(f"Name the label column of {table.name} with --label. {table.describe_columns()}")
        columns = [usual]
    labels, masks = [roles.labels(column, regression) for column in columns], roles.split_masks()
    if not masks:
        roles.refuse_unused_folds()
    for place, column in enumerate(columns):
        # To call the label categorical is to say that all its values are classes.
        if column not in roles.categorical or roles.options.unlabelled:
            labels[place] = settle_unlabelled(labels[place], masks, roles.options, table.locate)
    if len(columns) == 1:
        return Targets(labels[0][0], masks, labels[0][1])
    for column, (y, _) in zip(columns, labels, strict=True):
        if not is_labelled(y).any():
            raise InputError(f"{table.name}: column {table.title(column)} holds no label. Take it out of --label.")
    names = tuple(str(table.reference(column) or column + 1) for column in columns)
    if any(classes for _, classes in labels):
        return Targets(_yes_or_no(roles, columns, labels), masks, class_names=names)
    if roles.options.positive is not None:
        raise InputError("The labels are numbers, so --positive has no effect. Remove it.")
    return Targets(np.column_stack([y for y, _ in labels]), masks, target_names=names)


def _yes_or_no(roles: Roles, columns: Sequence[int], labels: Sequence[Labels]) -> np.ndarray:
    """Return float32 [rows, columns] of 1, 0 and NaN."""
    table, positive = roles.table, roles.options.positive
    for column, (y, classes) in zip(columns, labels, strict=True):
        if not 1 <= len(classes) <= 2:
            odd = y == np.bincount(y[y >= 0]).argmin() if classes else np.isfinite(y)
            held = f"is one of {len(classes):,} different values" if classes else "is a quantity"
            table.refuse(
                odd,
                column,
                f"{held}, but several labels must all be yes or no, or all be quantities. "
                f"For quantities, pass {flag('metric', 'mae')}. Predict other classes one at a time.",
            )
    words = sorted({word for _, classes in labels for word in classes})
    yes = _YES if positive is None else (spelt(positive, words),)
    if positive is not None and yes[0] not in words:
        raise unknown("class", positive, words)
    # Beside a 0 in another column, -1 may well be a gap.
    usual = {*words} <= {*_YES, *_NO} and not {"0", "-1"} <= {*words}
    if not (usual if positive is None else len(words) == 2):
        raise InputError(
            f"{table.name}: the labels hold the values {', '.join(words[:12])}. Write yes and no alike in all "
            + ("columns." if positive is not None else f"columns, and unless they are 1 and 0, {_NAME_YES}.")
        )
    # A gap has the class -1, which picks the NaN at the end.
    return np.column_stack([np.array([*np.isin(classes, yes), np.nan], np.float32)[y] for y, classes in labels])


def _listed(label: Column | tuple[Column, ...] | None) -> tuple[Column, ...]:
    return () if label is None else label if isinstance(label, tuple) else (label,)


def _parts(choice: Column) -> list[Column]:
    return [name for name in str(choice).split(",") if name.strip()] or [choice]
