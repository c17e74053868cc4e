"""Numbers the words of a column of classes or categories."""

from collections.abc import Callable, Hashable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnbench.data.user.options import flag
from gnnbench.data.user.table import Table, plain, to_numpy


def encode_words(cells: pa.Array) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return each cell's rank among the distinct words, with -1 for a blank, and the words themselves."""
    words = pc.unique(cells.filter(pc.not_equal(cells, ""))).sort()
    return to_numpy(pc.index_in(cells, words).fill_null(-1)).astype(np.int64), tuple(words.to_pylist())


def spelling(word: str) -> str:
    return plain(word).rstrip(".")


def refuse_near_spellings(
    table: Table,
    column: int,
    codes: np.ndarray,
    words: tuple[str, ...],
    noun: str,
    key: Callable[[str], Hashable] = spelling,
    apart: str = "",
) -> None:
    """Stop at `Cat` beside `cat`. It is usually a slip, but `CO` beside `Co` is not."""
    spellings = dict[Hashable, str]()
    for code in np.argsort(-np.bincount(codes[codes >= 0]), kind="stable"):
        usual = spellings.setdefault(key(words[code]), words[code])
        if usual != words[code]:
            apart = apart or f"keep them apart with {flag('categorical', table.reference(column))}"
            table.refuse(codes == code, column, f"is nearly the {noun} {usual!r}. Spell them alike, or {apart}.")
