"""Dates as people write them. An order of day and month is never guessed."""

import re
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from functools import lru_cache

from verascope.readers.table import Row
from verascope.schemas.errors import InputError

_YEAR_FIRST = re.compile(r"(\d{4})[-/. ]+(\d{1,2})[-/. ]+(\d{1,2})(?!\d)")
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)$")
_YEAR_LAST = re.compile(r"(\d{1,2})[-/. ]+(\d{1,2})[-/. ]+(\d{4}|\d\d)(?!\d)")
_LANGUAGES = ["en", "es", "pt", "fr", "de", "it", "nl"]
_SPREADSHEET_EPOCH = date(1899, 12, 30)


def read_dates(rows: Sequence[Row], day_first: bool | None, warnings: list[str]) -> list[date | None]:
    texts = [row.text("date") for row in rows]
    if day_first is None:
        day_first = _settle_order(rows, texts)
    dates = []
    for row, text in zip(rows, texts, strict=True):
        parsed = _parse(text[:100], day_first) if text else None
        if text and (parsed is None or not 1900 <= parsed.year <= date.today().year + 1):
            warnings.append(row.say(f"{text[:40]!r} is not a possible full date; the row is kept without one."))
            parsed = None
        dates.append(parsed)
    return dates


def _settle_order(rows: Sequence[Row], texts: Sequence[str]) -> bool:
    """Whether the day comes first, going by dates that can be read only one way."""
    numeric = [(row, int(m[1]), int(m[2])) for row, t in zip(rows, texts, strict=True) if (m := _YEAR_LAST.match(t))]
    orders = {first > 12 for _, first, second in numeric if min(first, second) <= 12 < max(first, second) <= 31}
    if len(orders) == 1:
        return orders.pop()
    for row, first, second in numeric:
        if first != second and max(first, second) <= 12:
            raise InputError(
                row.say(f"{row.text('date')!r} could be day or month first. Give --day-first or --month-first.")
            )
    return True


@lru_cache(maxsize=65_536)
def _parse(text: str, day_first: bool) -> date | None:
    try:
        if match := _YEAR_FIRST.match(text) or _COMPACT.match(text):
            return date(*map(int, match.groups()))
        if match := _YEAR_LAST.match(text):
            first, second, year = map(int, match.groups())
            if len(match[3]) == 2:
                year += 2000 if year <= date.today().year % 100 + 1 else 1900
            day, month = (first, second) if first > 12 or (day_first and second <= 12) else (second, first)
            return date(year, month, day)
    except ValueError:
        return None
    if re.fullmatch(r"[1-7]\d{4}(\.\d+)?", text):
        return _SPREADSHEET_EPOCH + timedelta(days=int(float(text)))
    if re.fullmatch(r"\d{12,13}", text):
        return date(1970, 1, 1) + timedelta(milliseconds=int(text))
    try:
        return datetime.strptime(text, "%d %B %Y").date()
    except ValueError:
        return _parse_words(text)


def _parse_words(text: str) -> date | None:
    import dateparser

    settings = {"STRICT_PARSING": True, "PARSERS": ["absolute-time"]}
    parsed = dateparser.parse(text, languages=_LANGUAGES, settings=settings)
    # Given "31 February 2021" or "5 May 0202", it finds some other reading.
    years = re.findall(r"(?<![\d+:-])\d{4}(?!\d)", text)
    return parsed.date() if parsed and (not years or parsed.year in map(int, years)) else None
