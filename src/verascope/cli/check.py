"""`check`: how a file will be read."""

import json
from argparse import Namespace
from pathlib import Path

import polars as pl

from verascope.cli.settings import settings_from
from verascope.cli.terminal import show_table, show_warnings
from verascope.readers.claims import read_claims
from verascope.readers.formats import TABLE_SUFFIXES
from verascope.readers.labelled import read_pairs
from verascope.readers.pan import read_cases
from verascope.readers.prompts import read_prompts
from verascope.readers.ratings import read_helm_ratings, read_sheet
from verascope.readers.table import MissingColumn, read_table
from verascope.readers.texts import read_texts
from verascope.schemas.errors import InputError
from verascope.schemas.settings import ReadSettings

Reading = tuple[pl.DataFrame, dict[str, str], list[str]]
_SHOWN_CHARACTERS = 60


def _claims(path: Path, settings: ReadSettings) -> Reading:
    claims, table = read_claims(path, settings)
    return claims.drop("statement_id"), table.columns, table.warnings


def _prompts(path: Path, settings: ReadSettings) -> Reading:
    prompts, table = read_prompts(path, settings)
    rows = [vars(prompt) | {"headlines": " | ".join(prompt.headlines)} for prompt in prompts]
    return pl.DataFrame(rows, infer_schema_length=None), table.columns, table.warnings


def _ratings(path: Path, settings: ReadSettings) -> Reading:
    if (helm := read_helm_ratings(path, settings)) is not None:
        return helm, {name: name for name in helm.columns}, []
    ratings, table = read_sheet(path, settings)
    return ratings, table.columns, table.warnings


def _pairs(path: Path, settings: ReadSettings) -> Reading:
    pairs, warnings = read_pairs(path, settings)
    return pairs, {name: name for name in pairs.columns}, warnings


def _cases(path: Path, _: ReadSettings) -> Reading:
    cases = pl.DataFrame([vars(case) | {"id": str(case.id)} for case in read_cases(path)])
    return cases, {name: name for name in cases.columns}, []


def _texts(path: Path, settings: ReadSettings) -> Reading:
    texts = read_texts(path, settings)
    return pl.DataFrame({"id": list(texts.by_id), "text": list(texts.by_id.values())}), texts.columns, texts.warnings


_READERS = {
    "ratings": _ratings,
    "claims": _claims,
    "prompts": _prompts,
    "pairs": _pairs,
    "cases": _cases,
    "texts": _texts,
}


def _read(path: Path, settings: ReadSettings) -> tuple[str, Reading]:
    if path.is_dir() or path.suffix.lower() not in TABLE_SUFFIXES:
        kind = "pairs" if (path / "human.jsonl").exists() else "texts"
        return kind, _READERS[kind](path, settings)
    errors: dict[str, InputError] = {}
    for kind, read in _READERS.items():
        try:
            return kind, read(path, settings)
        except MissingColumn as error:
            errors[kind] = error
        except InputError:
            # Texts labelled "human" and "machine" are not claims with bad labels.
            if kind != "claims" or _has_statements(path, settings):
                raise
            return "texts", _texts(path, settings)
    raise errors["claims"]


def _has_statements(path: Path, settings: ReadSettings) -> bool:
    try:
        read_table(path, {"statement": ["claim", "claim_text", "sentence"]}, ["statement"], settings)
    except MissingColumn:
        return False
    return True


def check(arguments: Namespace) -> None:
    kind, (rows, columns, warnings) = _read(arguments.file, settings_from(arguments).reading)
    if arguments.json:
        print(json.dumps({"kind": kind, "rows": len(rows), "columns": columns, "warnings": warnings}))
        return
    show_table(pl.DataFrame({"read as": list(columns), "column": list(columns.values())}), f"{len(rows)} {kind}")
    show_table(rows.head(5).with_columns(pl.col(pl.String).str.head(_SHOWN_CHARACTERS)), "The first rows")
    for name in {"label", "region", "kind", "generator"}.intersection(rows.columns):
        show_table(rows[name].value_counts().sort(name))
    show_warnings(warnings)
