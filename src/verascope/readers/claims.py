"""Claims to be fact-checked."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from verascope.readers.categories import categories
from verascope.readers.dates import read_dates
from verascope.readers.table import Row, Table, column_key, read_table
from verascope.readers.verdict_words import truth_of
from verascope.schemas.errors import InputError
from verascope.schemas.settings import ReadSettings
from verascope.schemas.tables import CLAIMS, REGIONS

_COLUMNS = {
    "id": ["claim_id", "statement_id"],
    "statement": ["claim", "claim_text", "text", "sentence"],
    "label": ["verdict", "is_true", "truth", "veracity", "rating", "ground_truth"],
    "region": ["world_region"],
    "date": ["claim_date", "published", "publication_date"],
    "pre_cutoff": [],
    "original_language": ["language", "lang"],
}
_TRUTH = dict.fromkeys(["1", "1.0", "true", "t", "yes", "y", "wahr", "vrai", "verdadero"], True) | dict.fromkeys(
    ["0", "0.0", "false", "f", "no", "n", "falsch", "faux", "falso"], False
)
_MOST_LABELS_SHOWN = 100


def read_claims(path: Path, settings: ReadSettings, group_by: Sequence[str] = ()) -> tuple[pl.DataFrame, Table]:
    table = read_table(path, _COLUMNS, ["statement", "label"], settings)
    label_map = {given.strip().lower(): meaning for given, meaning in settings.label_map.items()}
    kept = [row for row in table.rows if label_map.get(row.text("label").lower()) != "skip"]
    if len(kept) < len(table.rows):
        table.warnings.append(f"{path}: {len(table.rows) - len(kept)} row(s) left out by --label-map.")
    if not kept:
        raise InputError(f"{path}: --label-map leaves no rows.")
    table.rows = rows = kept
    ids = table.unique_ids()
    statements = [row.required("statement") for row in rows]
    first_id: dict[str, str] = {}
    for row, claim_id, statement in zip(rows, ids, statements, strict=True):
        if first_id.setdefault(statement, claim_id) != claim_id:
            table.warnings.append(row.say(f"the same statement as id {first_id[statement]!r}; both are kept."))
    columns = {
        "claim_id": ids,
        "statement_id": [first_id[statement] for statement in statements],
        "statement": statements,
        "label": _labels(rows, label_map),
        "region": categories(rows, "region", REGIONS),
        "date": read_dates(rows, settings.day_first, table.warnings, settings.date_order),
        "pre_cutoff": [_flag(row, "pre_cutoff") for row in rows],
        "original_language": categories(rows, "original_language"),
    }
    groups = {f"group_{column_key(name)}": categories(rows, _our_name(table, name)) for name in group_by}
    schema = CLAIMS | dict.fromkeys(groups, pl.String)
    return pl.DataFrame(columns | groups, schema=schema), table


def _our_name(table: Table, column: str) -> str:
    for ours, theirs in table.columns.items():
        if column_key(column) in (ours, column_key(theirs)):
            return ours
    if column_key(column) in _COLUMNS["original_language"] and "original_language" in table.columns:
        return "original_language"
    raise InputError(f"{table.path}: no column {column!r} to group by (found: {', '.join(table.columns)}).")


def _labels(rows: Sequence[Row], label_map: Mapping[str, str]) -> list[bool]:
    given = [row.required("label").lower() for row in rows]
    truths = {label: _TRUTH.get(label_map.get(label, label), truth_of(label)) for label in set(given)}
    unknown: dict[str, Row] = {}
    for row, label in zip(rows, given, strict=True):
        if truths[label] is None:
            unknown.setdefault(label, row)
    if not unknown:
        return [bool(truths[label]) for label in given]
    (label, row), *others = list(unknown.items())[:_MOST_LABELS_SHOWN]
    message = f"label {label[:60]!r} is neither true nor false"
    if others:
        message += ", nor are " + ", ".join(f"{other[:60]!r} (row {at.number})" for other, at in others)
    if len(unknown) > _MOST_LABELS_SHOWN:
        more = len(unknown) - _MOST_LABELS_SHOWN
        raise InputError(row.say(f"{message} and {more:,} more. Give --column label=YOUR_COLUMN, or --label-map."))
    example = shlex.quote(",".join(f"{label[:60]}=true|false|skip" for label in unknown))
    raise InputError(row.say(f"{message}. Give --label-map {example}."))


def _flag(row: Row, column: str) -> bool | None:
    given = row.text(column).lower()
    if given and given not in _TRUTH:
        raise InputError(row.say(f"{column} is {given[:40]!r}, not true or false."))
    return _TRUTH.get(given)
