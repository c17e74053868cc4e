"""Recognises dates and times of day that are written as text."""

import pyarrow as pa
import pyarrow.compute as pc

from gnnbench.data.user.table import MISSING, among

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY, _YEAR = r"[0-3]?\d", r"[12]\d{3}"
TIME = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?( ?(z|utc|gmt|[-+]\d\d(:?\d\d)?))?"
_DATES = (
    rf"{_YEAR}[-/.]{_DAY}[-/.]{_DAY}",
    rf"{_DAY}([-/.]{_DAY}[-/.]{_YEAR}|/{_DAY}/\d\d)",
    rf"{_YEAR}([-/](0[1-9]|1[0-2])|[- ]?q[1-4]|-w\d\d)|(0?[1-9]|1[0-2])/{_YEAR}",
    rf"{_DAY}(st|nd|rd|th|\.)?[- ]?{_MONTH}[- ,]*({_YEAR}|\d\d)",
    rf"{_MONTH}[- ]({_DAY}(st|nd|rd|th)?,? )?{_YEAR}",
    rf"{_MONTH} +{_DAY} {TIME} {_YEAR}",
    rf"{_YEAR}年\d\d?月(\d\d?日)?",
)
_PATTERN = rf"(?i)^(((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?({'|'.join(_DATES)})(,?[ t]{TIME})?|{TIME})$"
HEAD = 200


def are_dates(cells: pa.Array) -> bool:
    """Return whether most of the first filled cells are dates."""
    filled = cells.filter(~among(cells, MISSING))
    dates = pc.match_substring_regex(filled[:HEAD], _PATTERN)
    return 2 * dates.true_count > len(dates)
