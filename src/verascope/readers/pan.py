"""PAN'24's files, and labelled pairs of human and machine texts."""

import math
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from verascope.readers.categories import categories
from verascope.readers.table import Row, Table, read_table
from verascope.schemas.errors import InputError
from verascope.schemas.settings import ReadSettings

_PAIR_COLUMNS = {
    "human": ["human_text"],
    "machine": ["machine_text"],
    "topic": ["id"],
    "source": ["domain"],
    "generator": ["model"],
}


@dataclass(frozen=True)
class Case:
    id: str | int
    text1: str
    text2: str


def _by_id(table: Table) -> dict[str, Row]:
    rows: dict[str, Row] = {}
    for row in table.rows:
        if (first := rows.setdefault(row.required("id"), row)) is not row:
            raise InputError(row.say(f"id {row.text('id')!r} is also on row {first.number}."))
    return rows


def _read(path: Path, *required: str) -> dict[str, Row]:
    names = ["id", *required]
    return _by_id(read_table(path, dict.fromkeys(names, ()), names, ReadSettings()))


def read_cases(path: Path) -> list[Case]:
    rows = _read(path / "dataset.jsonl" if path.is_dir() else path, "text1", "text2")
    for row in rows.values():
        for column in ("text1", "text2"):
            if row.values.get(column) is None:
                raise InputError(row.say(f"{column} is missing."))
    return [
        Case(row.values["id"] if type(row.values["id"]) is int else name, row.verbatim("text1"), row.verbatim("text2"))
        for name, row in rows.items()
    ]


def _is_human(row: Row) -> float:
    value = row.values.get("is_human")
    if isinstance(value, list):
        if len(value) != 2 or bool(value[0]) == bool(value[1]):
            raise InputError(row.say("is_human must mark exactly one of the two texts."))
        return float(bool(value[1]))
    try:
        number = float(row.text("is_human"))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(row.say("is_human must be a number, or a list of two booleans."))
    return number


def read_answers(answers_path: Path, truth_path: Path) -> pl.DataFrame:
    """A row for each case in the truth. A missing answer is 0.5, and others are clipped to [0, 1], as PAN does."""
    truth = _read(truth_path, "is_human")
    answers = {} if answers_path.is_file() and not answers_path.stat().st_size else _read(answers_path, "is_human")
    for name, row in answers.items():
        if name not in truth:
            raise InputError(row.say(f"id {name!r} is not in {truth_path}."))
    for row in truth.values():
        if _is_human(row) not in (0, 1):
            raise InputError(row.say("the truth must be 0 or 1."))
    rows = [
        (_is_human(row), _is_human(answers[name]) if name in answers else 0.5, row.text("source_id").partition("/")[0])
        for name, row in truth.items()
    ]
    frame = pl.DataFrame(rows, schema=["truth", "answer", "source"], orient="row")
    return frame.with_columns(pl.col("answer").clip(0, 1))


def read_pairs(path: Path, settings: ReadSettings) -> tuple[pl.DataFrame, list[str]]:
    """A table of pairs, or PAN's training folder; and warnings."""
    rows, warnings = _folder_pairs(path) if path.is_dir() else _table_pairs(path, settings)
    return pl.DataFrame(rows, schema=["topic", "source", "generator", "human", "machine"], orient="row"), warnings


def _table_pairs(path: Path, settings: ReadSettings) -> tuple[list[tuple[str, ...]], list[str]]:
    table = read_table(path, _PAIR_COLUMNS, ["human", "machine"], settings)
    # With no topic given, pairs that share a human text must still stay together.
    first_row: dict[str, int] = {}
    sources, generators = (categories(table.rows, column) for column in ("source", "generator"))
    return [
        (
            row.text("topic") or f"row {first_row.setdefault(row.required('human'), row.number)}",
            source or "all",
            generator or "unknown",
            row.required("human"),
            row.required("machine"),
        )
        for row, source, generator in zip(table.rows, sources, generators, strict=True)
    ], table.warnings


def _folder_pairs(folder: Path) -> tuple[list[tuple[str, ...]], list[str]]:
    def texts(path: Path) -> dict[str, str]:
        return {name.split("/", 1)[-1]: row.verbatim("text") for name, row in _read(path, "text").items()}

    human = texts(folder / "human.jsonl")
    rows: list[tuple[str, ...]] = []
    warnings = []
    for path in sorted({*folder.glob("*.jsonl"), *folder.glob("machines/*.jsonl")} - {folder / "human.jsonl"}):
        machine = texts(path)
        rows += [
            (topic, topic.partition("/")[0] if "/" in topic else "all", path.stem, human[topic], text)
            for topic, text in machine.items()
            if topic in human
        ]
        if unmatched := machine.keys() - human.keys():
            warnings.append(f"{path}: {len(unmatched)} text(s) have no human counterpart, such as {min(unmatched)!r}.")
    if not rows:
        raise InputError(f"{folder}: no <model>.jsonl file has ids that match human.jsonl after the first '/'.")
    return rows, warnings
