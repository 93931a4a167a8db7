"""Labelled sets of people's and machines' texts: pairs, or single texts."""

from pathlib import Path

import polars as pl

from verascope.readers.categories import categories, category_key
from verascope.readers.pan import read_by_id
from verascope.readers.table import MissingColumn, Table, read_table
from verascope.schemas.errors import InputError
from verascope.schemas.keys import digest
from verascope.schemas.settings import ReadSettings

_PAIR_COLUMNS = {
    "human": ["human_text"],
    "machine": ["machine_text"],
    "topic": ["id"],
    "source": ["domain"],
    "generator": ["model"],
}
_TEXT_COLUMNS = {
    "text": ["content", "body", "article", "essay", "document"],
    "label": ["is_machine", "generated"],
    "topic": ["group"],
    "source": ["genre", "domain"],
    "generator": ["model"],
}
_IS_MACHINE = dict.fromkeys(["0", "human", "person"], False) | dict.fromkeys(["1", "machine", "ai", "llm"], True)
_YES_OR_NO = {"false": False, "no": False, "true": True, "yes": True}
_TEXTS = {"topic": pl.String, "source": pl.String, "generator": pl.String, "text": pl.String, "is_machine": pl.Boolean}


def read_labelled(path: Path, settings: ReadSettings) -> tuple[pl.DataFrame, list[str]]:
    """Pairs, or else single texts, which have an `is_machine` column; and warnings."""
    try:
        return read_pairs(path, settings)
    except MissingColumn as no_pairs:
        if path.is_dir():
            raise
        try:
            return _single_texts(read_table(path, _TEXT_COLUMNS, ["text", "label"], settings))
        except MissingColumn:
            raise MissingColumn(f"{no_pairs} Single texts need the columns 'text' and 'label'.") from None


def _single_texts(table: Table) -> tuple[pl.DataFrame, list[str]]:
    # Under a plain "label", true could mean either.
    known = _IS_MACHINE | (_YES_OR_NO if category_key(table.columns["label"]) in ("is machine", "generated") else {})
    labels = [category_key(row.required("label")) for row in table.rows]
    unknown = {label: row.number for label, row in reversed(list(zip(labels, table.rows, strict=True)))}
    if named := [
        f"{label[:30]!r} (row {row})" for label, row in sorted(unknown.items()) if label not in {*known, "mixed"}
    ]:
        raise InputError(f"{table.path}: a label is human or 0, or machine or 1, not {', '.join(named[:10])}.")
    sources, generators = (categories(table.rows, column) for column in ("source", "generator"))
    rows = [
        (row.text("topic") or digest(text)[:12], source or "all", generator or "unknown", text, known[label])
        for row, label, source, generator in zip(table.rows, labels, sources, generators, strict=True)
        if label in known and (text := row.required("text"))
    ]
    if len({row[-1] for row in rows}) < 2:
        raise InputError(f"{table.path}: a labelled set needs both people's texts and machines'.")
    left_out = [f"{table.path}: {n} text(s) labelled mixed are left out."] if (n := labels.count("mixed")) else []
    return pl.DataFrame(rows, schema=_TEXTS, orient="row"), table.warnings + left_out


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
        return {name.split("/", 1)[-1]: row.verbatim("text") for name, row in read_by_id(path, "text").items()}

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
