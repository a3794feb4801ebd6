"""Reading one level of a pandas index as times, in whatever form it holds them."""

import datetime
import itertools
import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# Whole numbers are times only where the level's name says so, or where they spell dates.
COUNTED_TIMES = ("date", "ds", "timestamp", "year")
CLOCK_UNITS = {"hour": "h", "minute": "m", "second": "s"}

ISO_DATE = re.compile(r"\d{4}-\d\d(?!\d)|(19|20)\d{6}(?!\d)")
YEAR = r"(?:19|20)\d\d"
SPAN_OF_DAYS = r"\d{4}-\d\d-\d\d/\d{4}-\d\d-\d\d"  # as pandas writes a week
PART_OF_YEAR = r"^(\d{4})[- ]?[MQW](\d\d?)$|^Q(\d)[- ](\d{4})$"  # 2024W07, 2024-Q3, Q3 2024
CLOCK = re.compile(r"\d\d?:\d\d.*")
# The fields of a day as `strptime` calls them, in the orders in which people write them.
DAY_LAYOUTS = "Ymd mdY dmY mdy dmy ymd bdY dbY dby Ybd abdY adbY Ym mY Yb bY by"
CLOCK_FORMATS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
ZONE_FORMATS = ("", "%z", " %z", " %Z")


class Times(NamedTuple):
    """A time for each row: dates, durations or numbers, and NaT or NaN where there is none."""

    values: NDArray[Any]
    zoned: bool = False  # they are instants in UTC, and not what some clock showed


def readings(level: Any) -> list[Times]:
    """There are none if the labels are not times, and several for text such as 01/02/2024."""
    import pandas as pd

    if isinstance(level, pd.DatetimeIndex):
        zoned = level.tz is not None
        return [Times((level.tz_convert(None) if zoned else level).to_numpy(), zoned)]
    if isinstance(level, pd.PeriodIndex):
        return readings(level.to_timestamp())
    if isinstance(level, pd.IntervalIndex):
        return readings(level.right)
    if isinstance(level, pd.CategoricalIndex):
        return readings(pd.Index(np.asarray(level), name=level.name))
    if not len(known := level.dropna()):
        return []
    first = known[0]
    if isinstance(first, str):
        text, middle = level.astype(str).str.strip(), str(known[len(known) // 2])
        return _from_text(text, first.strip()) or _from_text(text, middle.strip())
    if isinstance(first, datetime.date | np.datetime64):
        instants = pd.to_datetime(level.astype(object), utc=True, errors="coerce")
        return [readings(instants)[0]._replace(zoned=getattr(first, "tzinfo", None) is not None)]
    if isinstance(first, pd.Period):
        return readings(level.map(lambda period: getattr(period, "start_time", pd.NaT)))
    if level.dtype.kind in "iuf":
        if known.min() > 1900_00_00 and known.max() < 2100_00_00:
            days = pd.to_datetime(level.astype(str).str[:8], format="%Y%m%d", errors="coerce")
            if days.notna().sum() == len(known):
                return readings(days)
        if str(level.name).lower() in COUNTED_TIMES:
            return [Times(level.to_numpy(float, na_value=np.nan))]
    return []


def durations(level: Any) -> NDArray[Any] | None:
    """The labels as durations, if they are those or times of day."""
    import pandas as pd

    first = next(iter(level.dropna()[:1]), None)
    if isinstance(first, datetime.timedelta):
        return pd.to_timedelta(level.astype(object), errors="coerce").to_numpy()
    if level.dtype.kind in "iuf" and (unit := CLOCK_UNITS.get(str(level.name).lower())):
        return pd.to_timedelta(level.to_numpy(float, na_value=np.nan), unit).to_numpy()
    if isinstance(first, datetime.time | str) and re.fullmatch(r"\d\d?(:\d\d){1,2}", str(first)):
        seconds = ":00" if str(first).count(":") == 1 else ""
        return pd.to_timedelta(level.astype(str) + seconds, errors="coerce").to_numpy()
    return None


def _from_text(text: Any, sample: str) -> list[Times]:
    """The formats that fit one label, and of those the ones that fit the most labels."""
    import pandas as pd

    if re.fullmatch(YEAR, sample) and text.dropna().str.fullmatch(YEAR).all():
        return [Times(text.astype(float).to_numpy())]
    if re.fullmatch(SPAN_OF_DAYS, sample):
        return _from_text(text.str[:10], sample[:10])
    if re.match(PART_OF_YEAR, sample):
        parts = text.str.extract(PART_OF_YEAR).astype(float).to_numpy()
        return [Times(np.fmax(parts[:, :2] @ [100, 1], parts[:, 2:] @ [1, 100]))]
    day = CLOCK.sub("", sample)
    clock = sample[len(day) :]
    formats = ["ISO8601"] if ISO_DATE.match(sample) else []
    if days := _fitting(day, _day_formats(day)):
        clocks = ["".join(pair) for pair in itertools.product(CLOCK_FORMATS, ZONE_FORMATS)]
        formats += map("".join, itertools.product(days, _fitting(clock, clocks) if clock else [""]))
    zoned = bool(re.search(r"[-+Z]|UTC|GMT", clock))
    found = []
    for each in formats:
        dates = pd.to_datetime(text, format=each, utc=True, errors="coerce")
        found.append((dates.notna().sum(), readings(dates)[0]._replace(zoned=zoned)))
        if each == "ISO8601" and not dates.hasnans:
            break
    most = max((count for count, _ in found), default=0)
    return [times for count, times in found if count == most and 2 * count > text.notna().sum()]


def _day_formats(day: str) -> list[str]:
    """With the separators of this one. The names of months and weekdays may be short or long."""
    if not re.fullmatch(r"[\w ,./-]*\d[\w ,./-]*", day):
        return []
    template, count = re.subn(r"[^\W_]+", "%{}", day)
    spellings = {"a": "aA", "b": "bB"}
    return [
        template.format(*fields)
        for layout in DAY_LAYOUTS.split()
        if len(layout) == count
        for fields in itertools.product(*(spellings.get(field, field) for field in layout))
    ]


def _fitting(text: str, formats: list[str]) -> list[str]:
    def fits(each: str) -> bool:
        try:
            return bool(datetime.datetime.strptime(text, each))
        except ValueError:
            return False

    return list(filter(fits, formats))
