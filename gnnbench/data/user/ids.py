"""Matches ids between tables, and catches those that a spreadsheet or an export has spoilt. Ids are always text."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnbench.data.user.options import flag
from gnnbench.data.user.table import MISSING, NUMBER_LIKE, Table, all_match, among, to_numpy
from gnnbench.errors import InputError

_NO_NAME = r"(?i)^([^\pL\pN]*|\W*(units?|n/a)\W*)$"  # A row of units has such an id, as in "-", "[-]" or "unit".
_TOTAL = r"(?i)^((grand |sub-?)?totals?|sum|average|avg|mean|median):?$"


def in_natural_order(names: pa.Array) -> pa.Array:
    """Sort ids with 9 before 10, so that the order of the edges changes nothing and ids from 0 keep their place."""
    keys = pa.table({"length": pc.binary_length(names), "text": names})
    return names.take(pc.sort_indices(keys, [("length", "ascending"), ("text", "ascending")]))


def look_up(table: Table, column: int, keys: pa.Array, names: pa.Array, where: str) -> np.ndarray:
    positions = pc.index_in(keys, names)
    table.refuse(to_numpy(pc.is_null(positions)), column, f"is not listed in {where}. Add it there, or remove the row.")
    return to_numpy(positions)


def refuse_wrong_ids(edges: Table, ends: list[int], nodes: Table, column: int) -> None:
    """Stop if the edges use ids that the nodes' id column lacks and another of their columns has."""
    used = pc.unique(pa.chunked_array(map(edges.text, ends)))
    for other in (column, *range(len(nodes.columns))):
        if nodes.is_scalar(other) and not pc.is_in(used, nodes.text(other)).false_count:
            if other == column:
                return
            raise InputError(
                f"{edges.name} uses ids that are not listed in column {nodes.title(column)} of {nodes.name}, but "
                f"column {nodes.title(other)} has them all. Pass {flag('id', nodes.reference(other))}."
            ) from None


def refuse_repeats(table: Table, column: int, keys: pa.Array) -> None:
    repeated = to_numpy(pc.index_in(keys, keys)) != np.arange(len(keys))
    table.refuse(repeated, column, "is listed twice. Give each one row, or choose another column.")


def refuse_totals(table: Table, column: int, referenced: np.ndarray, legacy: bool) -> None:
    """Refuse a last row such as "total" or "mean", unless it is among the `referenced` rows that others point to."""
    last = len(table) - 1
    if all_match(table.text(column)[last:], r"(?i)^(totals?|sum)$" if legacy else _TOTAL) and referenced.max() < last:
        problem = "looks like a row of totals. Remove the row, or if that is a real id, move it up."
        table.refuse(np.arange(len(table)) == last, column, problem)


def refuse_units(table: Table, column: int, referenced: np.ndarray) -> None:
    """Refuse a row that has neither a real id nor a number, unless it is among the `referenced` rows."""
    rows = np.flatnonzero(to_numpy(pc.match_substring_regex(table.text(column), _NO_NAME)))
    for row in rows[~np.isin(rows, referenced)]:
        cells = [table.text(other)[row : row + 1] for other in range(len(table.columns)) if table.is_scalar(other)]
        # Units stand right below the header, so a later row is in doubt only if it holds nothing.
        has_data = any(all_match(cell, NUMBER_LIKE) if row == 0 else not all_match(cell, _NO_NAME) for cell in cells)
        if len(cells) > 1 and not has_data:
            problem = "looks like a row of units or of gaps. Remove the row, or give it another id."
            table.refuse(np.arange(len(table)) == row, column, problem)


def refuse_lookalikes(table: Table, columns: list[int], ids: pa.Array, listing: str) -> None:
    """Stop at two of the distinct `ids` that differ only in the form of a character, or in an invisible one."""
    unusual = ids.filter(pc.invert(pc.string_is_ascii(ids))).to_pylist()
    if not unusual:
        return
    forms = list(map(_plain_form, unusual))
    spellings = {name: name for name in ids.filter(pc.is_in(ids, pa.array(forms, ids.type))).to_pylist()}
    for name, form in zip(unusual, forms, strict=True):
        usual = spellings.setdefault(form, name)
        for column in columns if usual != name else ():
            problem = (
                f"looks like the id {usual!r}, but is written {name!a}. Write them alike, or list both in {listing}."
            )
            table.refuse(to_numpy(pc.equal(table.text(column), name)), column, problem)


def _plain_form(name: str) -> str:
    forms = {"Cf": "", "Pd": "-"}  # These are Unicode's categories of invisible characters and of dashes.
    characters = unicodedata.normalize("NFKC", name).replace("\N{MINUS SIGN}", "-")
    return "".join(forms.get(unicodedata.category(c), str(unicodedata.decimal(c, c))) for c in characters).strip()


def check_unlisted(edges: Table, ends: list[int], ids: pa.Array, legacy: bool) -> None:
    """Look for mistakes among the distinct `ids`. With no table of nodes, each mistake would become a node."""
    _refuse_stray_lines(edges, ends, ids)
    if not legacy:
        _refuse_mixed_separators(edges, ends)
        _refuse_units_of_edges(edges, ends, ids)
        refuse_lookalikes(edges, ends, ids, "--nodes")
    refuse_spoilt_ids(edges, ends, ids, legacy)


def refuse_spoilt_ids(edges: Table, ends: list[int], ids: pa.Array, legacy: bool) -> None:
    """Stop at ids that an export has turned into floats or into marks for a gap."""
    whole = pc.match_substring_regex(ids, r"^-?\d+$")
    others = ids.filter(pc.invert(whole))
    floats = others.filter(pc.match_substring_regex(others, r"^-?\d+(\.0+|(\.\d+)?[eE]\+\d+)$"))
    as_whole = pa.array([f"{float(text):.0f}" for text in floats.to_pylist()], ids.type)
    twins = floats.filter(pc.is_in(as_whole, ids))
    for column in ends if len(twins) else ():
        problem = "also occurs as a whole number. Ids are text, so write them alike."
        edges.refuse(to_numpy(pc.is_in(edges.text(column), twins)), column, problem)
    # A spreadsheet's error, a database's null or a word for a gap would join all its rows in one node.
    gaps = others.filter(pc.or_(pc.match_substring_regex(others, r"^(#[A-Z/0]+[!?]|\\N)$"), among(others, MISSING)))
    for column in ends if len(gaps) and len(others) < len(ids) / 2 and not legacy else ():
        problem = "could be a missing id or a node's name. Remove such rows, or list the nodes with --nodes."
        edges.refuse(to_numpy(pc.is_in(edges.text(column), gaps)), column, problem)


def _refuse_units_of_edges(edges: Table, ends: list[int], ids: pa.Array) -> None:
    """A node may be called "-" in a graph of tokens, but then it is also linked to one with a real name."""
    if len(nameless := ids.filter(pc.match_substring_regex(ids, _NO_NAME))):
        source, target = (to_numpy(pc.is_in(edges.text(end), nameless)) for end in ends)
        if np.array_equal(source, target):
            problem = "looks like a row of units or of gaps. Remove the row, or list the nodes with --nodes."
            edges.refuse(source, ends[0], problem)


def _refuse_mixed_separators(edges: Table, ends: list[int]) -> None:
    """Refuse lines such as "1 2<tab>3", in which the tab alone was taken to part the columns."""
    spaced = [end for end in ends if all_match(edges.text(end)[:200], r"^\d+( +[-+\d.eE]+)+$")]
    if len(spaced) == 1:
        problem = "could be one id or several columns. Use one separator throughout, or list the nodes with --nodes."
        edges.refuse(np.ones(len(edges), bool), spaced[0], problem)


def _refuse_stray_lines(edges: Table, ends: list[int], ids: pa.Array) -> None:
    """Refuse the headers and comments that stay in the middle of files that were joined end to end."""
    source, target = map(edges.text, ends)
    fix = "Remove the line, or if it is an edge, list the nodes with --nodes."
    if len(comments := ids.filter(pc.match_substring_regex(ids, r"^[#%]+(\s|$)"))):
        edges.refuse(to_numpy(pc.is_in(source, comments)), ends[0], f"starts a comment. {fix}")
    if edges.header and not edges.header[ends[0]].isdecimal():
        named = [pc.equal(cells, edges.header[end]) for cells, end in zip((source, target), ends, strict=True)]
        # A node may bear a column's name, but then it has other edges too.
        if named[0].equals(named[1]):
            edges.refuse(to_numpy(named[0]), ends[0], f"repeats the header. {fix}")
