"""CSV, TSV, Excel, JSON, JSON Lines and Parquet, each as candidate grids of numbered rows."""

import csv
import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from verascope.readers.files import MAX_FILE_BYTES, decode, parse_json, read_bytes
from verascope.schemas.errors import InputError

TABLE_SUFFIXES = {".csv", ".tsv", ".tab", ".xlsx", ".xlsm", ".xls", ".ods", ".json", ".jsonl", ".ndjson", ".parquet"}


@dataclass
class Grid:
    """One way to read a file: a sheet, or a choice of separator. The header is among the first rows."""

    rows: list[tuple[int, list[Any]]]
    sheet: str | None = None
    error: str | None = None
    """Why the rows end early. It matters only if this grid is the one chosen."""


def grids(path: Path, encoding: str | None, warnings: list[str]) -> Iterator[Grid]:
    data = read_bytes(path)
    if data.startswith(b"PAR1"):
        yield _parquet(path, data)
    elif data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        yield from _sheets(path, data)
    else:
        text = decode(data, path, encoding, warnings)
        if not text.strip():
            raise InputError(f"{path}: the file is empty.")
        if text.lstrip().startswith("{") or path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
            yield _json(path, text)
        else:
            yield from (_delimited(text, separator) for separator in "\t,;|")


def _parquet(path: Path, data: bytes) -> Grid:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        records = pq.read_table(io.BytesIO(data)).to_pylist()
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{path}: not a readable Parquet file ({error}).") from None
    return _from_records(path, list(enumerate(records, 1)))


def _sheets(path: Path, data: bytes) -> Iterator[Grid]:
    import fastexcel

    try:
        workbook = fastexcel.read_excel(data)
        for name in workbook.sheet_names:
            sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            if sheet.visible == "visible":
                yield Grid([(n, list(row)) for n, row in enumerate(sheet.to_polars().iter_rows(), 1)], name)
    except fastexcel.FastExcelError:
        raise InputError(f"{path}: not a readable spreadsheet. It may be damaged or password-protected.") from None


def _json(path: Path, text: str) -> Grid:
    # Not splitlines(): a JSON string may hold U+2028.
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    try:
        is_json_lines = len(lines) > 1 and isinstance(json.loads(lines[0][1]), dict)
    except (ValueError, RecursionError):
        is_json_lines = False
    if is_json_lines:
        return _from_records(path, [(number, parse_json(line, path, number)) for number, line in lines])
    value = parse_json(text, path)
    if isinstance(value, dict):
        lists = [v for v in value.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
        if len(lists) == 1:
            value = lists[0]
        elif value and all(isinstance(column, dict) for column in value.values()):
            # pandas' default: each column maps the index to a value.
            index = dict.fromkeys(key for column in value.values() for key in column)
            value = [{name: column.get(key) for name, column in value.items()} for key in index]
    return _from_records(path, list(enumerate(value if isinstance(value, list) else [value], 1)))


def _from_records(path: Path, records: list[tuple[int, Any]]) -> Grid:
    for number, record in records:
        if not isinstance(record, dict):
            raise InputError(f"{path}, row {number}: expected an object with named fields.")
    names = list(dict.fromkeys(name for _, record in records for name in record))
    return Grid([(0, names), *((number, [record.get(name) for name in names]) for number, record in records)])


def _delimited(text: str, separator: str, quoting: Any = csv.QUOTE_MINIMAL) -> Grid:
    csv.field_size_limit(MAX_FILE_BYTES)
    reader = csv.reader(
        io.StringIO(text), delimiter=separator, quoting=quoting, strict=True, skipinitialspace=separator != "\t"
    )
    rows: list[tuple[int, list[Any]]] = []
    try:
        for number, row in enumerate(reader, 1):
            rows.append((number, row))
    except csv.Error:
        if separator == "\t" and quoting != csv.QUOTE_NONE and '""' not in text:
            # Many programs write TSV with no quoting at all, so a quotation mark is just text.
            return _delimited(text, separator, csv.QUOTE_NONE)
        return Grid(rows, error=f"row {len(rows) + 1}: a quotation mark is not closed or not doubled.")
    return Grid(rows)
