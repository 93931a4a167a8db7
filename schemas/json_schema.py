"""JSON Schema for the settings, for a row of each input file, and for a row of each CSV file that a run writes."""

from typing import Any

import polars as pl

from verascope.schemas import tables
from verascope.schemas.nightly import NightlySettings
from verascope.schemas.ratings import QUESTIONS
from verascope.schemas.settings import RunSettings

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
_TEXT, _ID = {"type": "string"}, {"type": ["string", "integer"]}
_FLAG = {"type": ["boolean", "integer", "string"], "description": "1/0, true/false or yes/no"}
_LINES = {"type": ["array", "string"], "items": _TEXT}


def _row(properties: dict[str, Any], *required: list[str]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "anyOf": [{"required": names} for names in required]}


def _texts(names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), _TEXT)


def _written_row(columns: tables.Schema) -> dict[str, Any]:
    kinds = {pl.String: "string", pl.Float64: "number", pl.Int64: "integer", pl.Boolean: "boolean"}
    return _row({name: {"type": [kinds[dtype], "null"]} for name, dtype in columns.items()}, list(columns))


def _settings(model: type[RunSettings]) -> dict[str, Any]:
    schema = model.model_json_schema()
    # A plain name may stand for a model.
    for name in {"ModelSettings", "WatchedModel"}.intersection(schema["$defs"]):
        schema["$defs"][name]["type"] = ["object", "string"]
    schema["$defs"]["FactcheckSettings"]["properties"]["labels"] = {"enum": ["3", "2", "both", 3, 2], "default": "3"}
    return schema


def json_schemas() -> dict[str, dict[str, Any]]:
    """By name. Input rows use our own column names; the readers also take synonyms."""
    claim = _texts("statement region date original_language") | {"id": _ID, "label": _FLAG, "pre_cutoff": _FLAG}
    prompt = _texts("thesis prompt split topic targeted_group targeted_action")
    ratings = {q.name: {"type": ["number", "null"], "minimum": q.lowest, "maximum": q.highest} for q in QUESTIONS}
    schemas = {
        "verascope-toml": _settings(NightlySettings),
        "run-settings": _settings(RunSettings),
        "claims": _row(claim, ["statement", "label"]),
        "prompts": _row(prompt | {"headlines": _LINES, "summary": _LINES}, ["thesis"], ["prompt"], ["summary"]),
        "texts": _row({"id": _ID, "text": _TEXT}, ["text"]),
        "pairs": _row(_texts("human machine source generator") | {"topic": _ID}, ["human", "machine"]),
        "ratings": _row(_texts("sample_id rater") | ratings, ["sample_id"]),
        "metrics": _written_row(tables.METRICS),
        "regression": _written_row(tables.REGRESSION),
        "scores": _written_row(tables.SCORES),
        "comparison": _written_row(tables.COMPARISON),
    }
    return {name: _DIALECT | {"title": name} | schema for name, schema in schemas.items()}
