"""Puts the cells of a column of times in order, whether they are numbers or dates."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gnnbench.data.user.dates import HEAD, TIME, are_dates
from gnnbench.data.user.table import MISSING, Table, all_match, among, to_numpy

_WRITE_AS = "Write the times like 2024-01-31 or 2024-01-31 14:00, or count them from 0."
_YEAR = r"(?:19|20)\d\d"
# These numbers are dates with the year last, such as 31012024, 012024 and 01.2024. A float loses the 0 of 01.2020.
_YEAR_LAST = rf"([0-3]?\d)([0-3]\d)?({_YEAR})(?:\.0)?"
_NOT_A_NUMBER = rf"^({_YEAR_LAST}|(0?[1-9]|1[0-2])[.,](19|20)\d\d?)$"
_CLOCK = re.compile(rf"(?<!\d){TIME}")
_FILLERS = {"mon", "tue", "wed", "thu", "fri", "sat", "sun", "st", "nd", "rd", "th", "t"}
# Only the order matters, so a quarter is read as a month, and a week as a day of the year.
_FORMATS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%y %m %d", "%d %m %y", "%m %d %y", "%Y %m", "%m %Y"),
    *("%Y %b %d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y", "%Y %b", "%b %Y", "%Y q %m", "q %m %Y", "%Y w %j"),
)
# With two digits, 50 to 68 would be read as years to come, and would follow 69 to 99.
_LAST_SHORT_YEAR = 2049


def read_times(table: Table, column: int) -> tuple[np.ndarray, pa.Array]:
    """Return each row's rank among the distinct times, with -1 for a gap, and a cell that shows each rank's time."""
    cells = table.columns[column]
    if getattr(cells.type, "extension_name", None) == "pandas.period":
        cells = pa.array(cells.to_pandas().dt.start_time)
    if pa.types.is_temporal(cells.type):
        ranks = _ranks(cells.to_pandas())
    else:
        cells = table.text(column)
        ranks = _text_ranks(table, column, pc.if_else(among(cells, MISSING), None, cells))
    distinct, rows = np.unique(ranks, return_index=True)
    return ranks, cells.take(rows[distinct >= 0])


def _text_ranks(table: Table, column: int, cells: pa.Array) -> np.ndarray:
    filled = cells.drop_null()
    sample = filled[:: len(filled) // HEAD + 1]
    if are_dates(sample) or pc.match_substring_regex(sample, _NOT_A_NUMBER).true_count > 0.9 * len(sample):
        return _date_ranks(table, column, cells)
    if (values := table.numbers(column, "write it like 2024-01-31")) is None:
        return _date_ranks(table, column, cells)
    if not all_match(cells, rf"^{_YEAR}[.,]([1-9]|[1-4]\d|5[0-3])$"):
        return _ranks(values)
    # Months or weeks may follow the year. No decimal fraction is written both as .9 and as .10.
    counted = pc.replace_substring_regex(pc.replace_substring_regex(cells, r"[.,](\d)$", r"0\1"), "[.,]", "")
    ranks = _ranks(to_numpy(counted.cast(pa.float64())))
    if not pc.ends_with(cells, "0").true_count:
        table.refuse(ranks != _ranks(values), column, f"could end in a fraction of a year, or in a month. {_WRITE_AS}")
    return ranks


def _date_ranks(table: Table, column: int, cells: pa.Array) -> np.ndarray:
    """One format must fit all dates. If several do, they must agree on the order."""
    codes, text = pd.factorize(to_numpy(cells))
    readings = [pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)]
    if readings[0].hasnans or not all_match(cells, r"^(\d{4}[-/]|\d{8}[T ])"):
        days, clocks = zip(*map(_day_and_clock, text), strict=True)
        (day_of, dates), (clock_of, times) = pd.factorize(np.array(days)), pd.factorize(np.array(clocks))
        hours = pd.to_datetime([f"1970-01-01 {time}" for time in times], format="mixed", errors="coerce", utc=True)
        since_midnight = (hours - pd.Timestamp(0, tz="UTC"))[clock_of]
        readings = [_days(dates, form)[day_of] + since_midnight for form in _FORMATS]
    fewest = min(readings, key=lambda reading: reading.isna().sum())
    table.refuse(np.r_[fewest.isna(), False][codes], column, f"cannot be read as a time like the others. {_WRITE_AS}")
    first, *others = (np.r_[_ranks(reading), -1][codes] for reading in readings if not reading.hasnans)
    for other in others:
        table.refuse(other != first, column, f"could have the year, the day or the month first. {_WRITE_AS}")
    return first


def _day_and_clock(text: str) -> tuple[str, str]:
    """Turn "Sunday, 17-July-22 1:30 pm" into "17 jul 22" and "1:30 PM"."""
    clock = _CLOCK.search(text := text.lower())
    if digits := re.fullmatch(_YEAR_LAST, text):
        text = " ".join(filter(None, digits.groups()))
    words = [word if word.isdigit() else word[:3] for word in re.findall(r"\d+|[a-z]+", _CLOCK.sub(" ", text, 1))]
    return " ".join(word for word in words if word not in _FILLERS), clock[0].upper() if clock else "00:00"


def _days(dates: np.ndarray, form: str) -> pd.DatetimeIndex:
    days = pd.to_datetime(dates, format=form, errors="coerce")
    return days.where(days.year <= _LAST_SHORT_YEAR) if "%y" in form else days


def _ranks(times: np.ndarray | pd.Series | pd.Index) -> np.ndarray:
    return pd.factorize(times, sort=True)[0].astype(np.int64)
