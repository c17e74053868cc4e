"""Gives a table's columns their roles, and reads each role: ids, labels, splits and weights."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnbench.data.user.ids import in_natural_order
from gnnbench.data.user.labels import Labels, encode_labels
from gnnbench.data.user.node_kinds import TYPE_NAMES, separates_links
from gnnbench.data.user.options import Column, ColumnOptions, flag
from gnnbench.data.user.table import BOOLEANS, MISSING, TRUE, Table, all_match, among, to_numpy, words_of
from gnnbench.data.user.words import encode_words, refuse_near_spellings
from gnnbench.errors import InputError

PARTS = (("train", "training"), ("val", "valid", "validation", "dev"), ("test", "testing"))
PART_WORDS = tuple(word for part in PARTS for word in part)
MOST_FOLDS = 100
NO_PART = (*MISSING, "unused", "unlabeled", "unlabelled")


class Roles:
    """Each column has at most one role, so an id, a label or a split can never be a feature as well."""

    def __init__(self, table: Table, options: ColumnOptions, *, by_number: bool) -> None:
        """`by_number` says whether the positions in `ignore` and `categorical` mean this table."""
        self.table, self.options, self.by_number = table, options, by_number
        self.taken: dict[int, str] = {}
        self.ignored, self.categorical = self.find(options.ignore), self.find(options.categorical)
        self.left_out: dict[int, str] = {}
        self.masks: list[int | None] = []
        self.type_column: int | None = None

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
                unused = f"left out ({self.left_out[column]})" if column in self.left_out else "not used"
                groups.setdefault(self.taken.get(column, unused), []).append(column)
        shape = f"{len(table):,} rows{'' if table.header else ', no header'}"
        return [f"{table.name} ({shape})", *(f"  {role}: {table.titles(group)}" for role, group in groups.items())]

    def ids(self, column: int) -> pa.Array:
        cells = self.table.text(column)
        self.table.refuse(to_numpy(pc.equal(cells, "")), column, "is not an id. Fill it in, or remove the row.")
        return cells

    def weights(self) -> np.ndarray | None:
        table, options = self.table, self.options
        as_feature = table.find("weight") in self.find(options.edge_features or ())
        if (column := self.take("weight", options.weight, ["weight"] * (options.guess and not as_feature))) is None:
            return None
        values = table.numbers(column, "leave it out with --ignore")
        faulty = np.ones(len(table), bool) if values is None else np.isnan(values)
        table.refuse(faulty, column, "is not a weight. Correct it, or leave the column out with --ignore.")
        return values

    def labels(self, column: int, regression: bool | None) -> Labels:
        table, cells = self.table, self.table.text(column)
        as_text = column in self.categorical
        missing = among(cells, MISSING)
        if not regression and not as_text and (missing | among(cells, BOOLEANS)).all():
            return encode_words(pc.if_else(missing, "", pc.utf8_lower(cells)))
        fix = "read it as classes with --categorical, or name what means no label in --unlabelled"
        words = [word for word in map(str, self.options.unlabelled or ()) if not word.lstrip("-")[:1].isdecimal()]
        if not as_text and (values := table.numbers(column, fix, words)) is not None:
            return encode_labels(values, regression, table.locate, self.options.legacy)
        if regression:
            table.refuse(~missing, column, "is text, but the metric needs a number. Choose one such as accuracy.")
        y, names = encode_words(cells)
        if not as_text:
            refuse_near_spellings(table, column, y, names, "label")
        return y, names

    def node_types(self, edge_index: np.ndarray) -> np.ndarray | None:
        """Return each node's kind, if a column gives it. That column may be a feature as well."""
        table, options = self.table, self.options
        if options.node_type is not None:
            self.type_column = table.require(options.node_type)
            return encode_words(table.text(self.type_column))[0]
        for column in map(table.find, TYPE_NAMES) if options.guess and options.bipartite is None else ():
            if column is not None and column not in self.ignored and table.is_scalar(column):
                types = encode_words(table.text(column))[0]
                if separates_links(types, edge_index):
                    self.type_column = column
                    return types
        return None

    def split_masks(self) -> list[np.ndarray]:
        """Return the training, validation and test masks, each [splits, rows], or nothing if the table has no split."""
        table, choice = self.table, self.options.split
        if isinstance(choice, tuple):
            self.masks = [self.take("split", mask) for mask in choice]
        elif choice is not None or self.options.guess:
            column = self.take("split", choice, ("split",))
            if column is None:
                holding = (free for free in self.free() if self.holds_parts(free))
                column = next((self.assign("split", free) for free in holding), None)
            if column is not None:
                cells = table.text(column)
                if table.header and "fold" in words_of(table.header[column]) and all_match(cells, r"^\d*$"):
                    return self._folds(column)
                problem = "is not train, val, test or blank. Correct it, or leave the column out with --ignore."
                table.refuse(~among(cells, (*PART_WORDS, *NO_PART)), column, problem)
                return [among(cells, part)[None] for part in PARTS]
            usual = [[form.format(word) for word in part for form in ("{}_mask", "is_{}")] for part in PARTS]
            self.masks = [self.take("split", None, names) for names in usual]
        if "split" not in self.taken.values():
            return []
        return [np.zeros((1, len(table)), bool) if mask is None else self._flags(mask)[None] for mask in self.masks]

    def refuse_unused_folds(self) -> None:
        """Folds that keep a scaffold or a patient together are harder than drawn ones, so neither is a safe guess."""
        table, options = self.table, self.options
        chosen = options.time is not None or options.group is not None
        column = table.find("fold") if options.guesses("split") and not chosen else None
        if column is not None and column in self.free() and column not in self.find(options.features or ()):
            choice = table.reference(column)
            raise InputError(
                f"{table.name}: column {table.title(column)} could hold your own folds. Pass {flag('split', choice)} "
                f"to test on each of its numbers in turn, or {flag('ignore', *options.ignore, choice)} to draw folds."
            )

    def _folds(self, column: int) -> list[np.ndarray]:
        """Each number is the test part once. The validation parts are left to be drawn from the training parts."""
        cells = self.table.text(column)
        numbers = in_natural_order(pc.unique(cells.filter(pc.not_equal(cells, ""))))
        if not 2 <= len(numbers) <= MOST_FOLDS:
            where = f"{self.table.name}: column {self.table.title(column)}"
            raise InputError(f"{where} should number from 2 to {MOST_FOLDS} folds, not {len(numbers):,}.")
        fold = to_numpy(pc.index_in(cells, numbers).fill_null(-1))
        test = fold == np.arange(len(numbers))[:, None]
        return [~test & (fold >= 0), np.zeros_like(test), test]

    def holds_parts(self, column: int) -> bool:
        if self.table.columns[column].type != pa.large_string():
            return False
        distinct = pc.unique(self.table.text(column))
        return bool(among(distinct, PART_WORDS).sum() > 1 and among(distinct, (*PART_WORDS, *NO_PART)).all())

    def _flags(self, column: int) -> np.ndarray:
        cells, yes = self.table.text(column), ("1", "1.0", *TRUE)
        self.table.refuse(~among(cells, (*yes, "0", "0.0", *BOOLEANS, "")), column, "is not true or false. Correct it.")
        return among(cells, yes)
