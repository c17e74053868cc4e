"""Gives a table's columns their roles, and reads each role: ids, labels, splits, weights and features."""

import logging
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import SerializerFunctionWrapHandler, model_serializer

from gnnbench.data.dataset import labelled
from gnnbench.data.user.encoding import Encoded, encode_features, encode_labels, name_features
from gnnbench.data.user.table import BOOLEANS, MISSING, TRUE, Column, Table, among, plain, to_numpy
from gnnbench.errors import InputError
from gnnbench.spec.base import Frozen, TaskName

PARTS = (("train", "training"), ("val", "valid", "validation", "dev"), ("test", "testing"))
NO_PART = (*MISSING, "unused", "unlabeled", "unlabelled")
MAX_LEVELS = 256
LEAK_SAMPLE = 2_000
NUMERIC, CATEGORICAL, LEFT_OUT = "numeric features", "categorical features", "left out"

logger = logging.getLogger(__name__)


class ColumnOptions(Frozen):
    """What the columns of the edge, node and graph tables mean. A role that is left open is guessed."""

    directed: bool = False
    edge_source: Column | None = None
    edge_target: Column | None = None
    weight: Column | None = None
    id: Column | None = None
    graph: Column | None = None
    label: Column | None = None
    # This is one column that names each row's part, or the three columns of training, validation and test masks.
    split: Column | tuple[Column | None, Column | None, Column | None] | None = None
    features: tuple[Column, ...] | None = None  # None takes every node column that has no other role.
    categorical: tuple[Column, ...] = ()
    ignore: tuple[Column, ...] = ()
    # With False, there is no weight or split unless one is named, and `features` are numbers unless `categorical`.
    guess: bool = True

    @model_serializer(mode="wrap")
    def _omit_default_guess(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A ledger keeps each benchmark's definition, and one that never had this key must not gain it."""
        return {key: value for key, value in dump(self).items() if key != "guess" or not value}

    def task_for(self, *, has_nodes: bool, has_graphs: bool) -> TaskName:
        if has_graphs or self.graph is not None:
            return "graph"
        return "node" if has_nodes or self.label is not None else "link"


class Roles:
    """Each column has at most one role, so an id, a label or a split can never be a feature as well."""

    def __init__(self, table: Table, options: ColumnOptions, *, by_number: bool) -> None:
        """`by_number` says whether the positions in `ignore` and `categorical` mean this table."""
        self.table, self.options, self.by_number = table, options, by_number
        self.taken: dict[int, str] = {}
        self.ignored, self.categorical = self.find(options.ignore), self.find(options.categorical)
        self.left_out: dict[int, str] = {}
        self.masks: list[int | None] = []

    def find(self, choices: Sequence[Column]) -> set[int | None]:
        return {self.table.find(choice) for choice in choices if self.by_number or not str(choice).isdecimal()}

    def free(self) -> list[int]:
        return sorted(set(range(len(self.table.columns))).difference(self.taken, self.ignored))

    def assign(self, role: str, column: int) -> int:
        earlier = self.taken.get(column, "ignored" if column in self.ignored and not self.options.guess else None)
        if earlier:
            raise InputError(
                f"{self.table.name}: column {self.table.title(column)} cannot be both {earlier} and {role}. "
                f"{self.table.describe_columns()}"
            )
        self.taken[column] = role
        return column

    def uses(self, choice: Column) -> bool:
        return not self.find([choice]).isdisjoint(self.taken)

    def references(self, *roles: str) -> tuple[Column | None, ...]:
        """Return what a benchmark file calls the columns that have these roles, or any role if none is given."""
        return tuple(self.table.reference(column) for column, role in self.taken.items() if role in roles or not roles)

    def reference(self, role: str) -> Column | None:
        return next(iter(self.references(role)), None)

    def take(self, role: str, choice: Column | None, usual: Sequence[str] = ()) -> int | None:
        """Give the role to the column that the user chose, or else to a free one with a usual name."""
        if choice is not None:
            return self.assign(role, self.table.require(choice))
        free = self.free()
        column = next((column for column in map(self.table.find, usual) if column in free), None)
        return None if column is None else self.assign(role, column)

    def take_or_first(
        self, role: str, choice: Column | None, usual: Sequence[str], fits: Callable[[int], bool] = lambda _: True
    ) -> int:
        """Like `take`, but fall back on the first free column. An unnamed one is taken only if it alone `fits`."""
        if (column := self.take(role, choice, usual)) is not None:
            return column
        if not (free := self.free()):
            raise InputError(f"{self.table.name} has no column for the {role}. {self.table.describe_columns()}")
        named, unnamed = (pick(free, key=self.table.is_unnamed) for pick in (min, max))
        return self.assign(role, unnamed if unnamed != named and not fits(named) and fits(unnamed) else named)

    def notes(self) -> list[str]:
        """Return lines that tell the user what each column was taken for."""
        table, groups = self.table, dict[str, list[int]]()
        for column in range(len(table.columns)):
            if column in self.taken or not table.is_blank(column):
                unused = f"{LEFT_OUT} ({self.left_out[column]})" if column in self.left_out else "not used"
                groups.setdefault(self.taken.get(column, unused), []).append(column)
        shape = f"{len(table):,} rows{'' if table.header else ', no header'}"
        return [f"{table.name} ({shape})", *(f"  {role}: {table.titles(group)}" for role, group in groups.items())]

    def ids(self, column: int) -> pa.Array:
        cells = self.table.text(column)
        self.table.refuse(to_numpy(pc.equal(cells, "")), column, "is not an id. Fill it in, or remove the row.")
        return cells

    def weights(self) -> np.ndarray | None:
        table, column = self.table, self.take("weight", self.options.weight, ["weight"] * self.options.guess)
        if column is None:
            return None
        values = table.numbers(column, "leave it out with --ignore")
        faulty = np.ones(len(table), bool) if values is None else ~(values >= 0)
        table.refuse(faulty, column, "is not a weight of 0 or more. Correct it, or leave the column out with --ignore.")
        return values

    def labels(self, column: int, regression: bool | None) -> tuple[np.ndarray, tuple[str, ...]]:
        table, cells = self.table, self.table.text(column)
        as_text = column in self.categorical
        missing = among(cells, MISSING)
        if not regression and not as_text and (missing | among(cells, BOOLEANS)).all():
            return _encode_words(pc.if_else(missing, "", pc.utf8_lower(cells)))
        if not as_text and (values := table.numbers(column, "read it as classes with --categorical")) is not None:
            return encode_labels(values, regression, table.locate)
        if regression:
            table.refuse(~missing, column, "is text, but the metric needs a number. Choose one such as accuracy.")

        y, names = _encode_words(cells)
        sizes, spellings = np.bincount(y[y >= 0]), dict[str, str]()
        for code in () if as_text else np.argsort(-sizes, kind="stable"):
            usual = spellings.setdefault(plain(names[code]).rstrip("."), names[code])
            if usual != names[code]:
                fix = "Spell them alike, or keep them apart with --categorical."
                table.refuse(y == code, column, f"is nearly the label {usual!r}. {fix}")
            if names[code].lower() in MISSING:
                logger.warning("%s: '%s' counts as a class. Only a blank label means unlabelled.", table.name, usual)
        return y, names

    def split_masks(self) -> list[np.ndarray]:
        """Return the training, validation and test masks, each [1, rows], or nothing if the table has no split."""
        table, choice, words = self.table, self.options.split, [word for part in PARTS for word in part]
        if isinstance(choice, tuple):
            self.masks = [self.take("split", mask) for mask in choice]
        elif choice is not None or self.options.guess:
            column = self.take("split", choice, ("split",))
            if column is None:
                holding = (free for free in self.free() if self._holds_parts(free, words))
                column = next((self.assign("split", free) for free in holding), None)
            if column is not None:
                cells = table.text(column)
                problem = "is not train, val, test or blank. Correct it, or leave the column out with --ignore."
                table.refuse(~among(cells, (*words, *NO_PART)), column, problem)
                return [among(cells, part)[None] for part in PARTS]
            usual = [[form.format(word) for word in part for form in ("{}_mask", "is_{}")] for part in PARTS]
            self.masks = [self.take("split", None, names) for names in usual]
        if "split" not in self.taken.values():
            return []
        return [np.zeros((1, len(table)), bool) if mask is None else self._flags(mask)[None] for mask in self.masks]

    def _holds_parts(self, column: int, words: list[str]) -> bool:
        if self.table.columns[column].type != pa.large_string():
            return False
        distinct = pc.unique(self.table.text(column))
        return bool(among(distinct, words).sum() > 1 and among(distinct, (*words, *NO_PART)).all())

    def _flags(self, column: int) -> np.ndarray:
        cells, yes = self.table.text(column), ("1", "1.0", *TRUE)
        self.table.refuse(~among(cells, (*yes, "0", "0.0", *BOOLEANS, "")), column, "is not true or false. Correct it.")
        return among(cells, yes)

    def features(self, y: np.ndarray | None) -> tuple[Encoded, str]:
        """Encode the chosen columns, or else all free ones. `y` has a label per row, and serves to warn of leaks."""
        table, chosen = self.table, self.options.features
        numbers, categories = [], []
        for column in self.free() if chosen is None else map(table.require, chosen):
            if table.is_blank(column):
                continue
            if chosen is None and not table.is_scalar(column):
                self.left_out[column] = "neither text nor numbers"
                continue
            fix = "name the column in --categorical or --ignore"
            values = None if column in self.categorical | table.factors else table.numbers(column, fix)
            is_category = values is None
            if is_category and chosen and not self.options.guess and column not in self.categorical:
                raise InputError(
                    f"{table.name}: column {table.title(column)} holds categories, but the benchmark file takes it for "
                    "numbers. Correct the column, or add it to `categorical`."
                )
            if values is None:
                values = _encode_words(table.text(column))[0]
            if (
                chosen is None
                and column not in self.categorical
                and (reason := self._unfit(column, values, is_category))
            ):
                self.left_out[column] = reason
                continue
            self.assign(CATEGORICAL if is_category else NUMERIC, column)
            if is_category:
                categories.append(values)
            else:
                numbers.append(values.astype(np.float32))
            if y is not None and _gives_away(values, y):
                logger.warning(
                    "%s: column %s alone tells the label. If it is made from the label, leave it out with --ignore.",
                    *(table.name, table.title(column)),
                )
        matrix = np.stack(numbers, axis=1) if numbers else np.zeros((len(table), 0), np.float32)
        name = name_features({"numeric column": len(numbers), "categorical column": len(categories)})
        return encode_features(matrix, categories, table.name), name

    def _unfit(self, column: int, values: np.ndarray, is_category: bool) -> str | None:
        """Return why a column is no feature by default. Row numbers, for one, give away the class of sorted data."""
        header = self.table.header
        if self.table.is_unnamed(column):
            return "no name"
        if header and re.fullmatch(r"id|index|fold|split|(train|val|valid|test)_mask", plain(header[column])):
            return "names rows or folds"
        if is_category:
            levels = values.max() + 1
            return "too many different values" if levels > min(MAX_LEVELS, max(20, len(values) // 2)) else None
        return "row numbers" if len(values) > 20 and values[0] in (0, 1) and (np.diff(values) == 1).all() else None


def _encode_words(cells: pa.Array) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return each cell's rank among the distinct words, with -1 for a blank, and the words themselves."""
    words = pc.unique(cells.filter(pc.not_equal(cells, ""))).sort()
    return to_numpy(pc.index_in(cells, words).fill_null(-1)).astype(np.int64), tuple(words.to_pylist())


def _gives_away(values: np.ndarray, y: np.ndarray) -> bool:
    """Return whether a column equals the target, or has few values that each go with one label."""
    rows = labelled(y)
    rows = rows[:: len(rows) // LEAK_SAMPLE + 1]
    values, y = values[rows].astype(np.float32), y[rows]
    levels, first, codes = np.unique(values, return_index=True, return_inverse=True)
    decides = 1 < len(levels) <= len(rows) / 10 and (y == y[first][codes]).all()
    return bool(decides or (len(rows) >= 20 and (values == y).all()))
