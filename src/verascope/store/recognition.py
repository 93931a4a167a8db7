"""Whether a file is one that Verascope wrote, judged by its content. In doubt it is not."""

import filecmp
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from verascope.store.paths import home

TABLE_MARK = "verascope.table"
"""The key under which a Parquet file's metadata holds the table's name."""

_RESPONSES = "model snapshot request form rerun outcome text finish_reason error sent prompt_tokens completion_tokens"
# Every header that a CSV file has had. A changed header is added here, and the old one stays.
_HEADERS = {
    "metrics": ["suite model snapshot condition slice metric value low high n"],
    "regression": [
        "formula term coef se p odds_ratio low high method p_holm points points_low points_high smallest_gap n "
        "statements"
    ],
    "comparison": [
        f"suite figure before after change low high n p gated p_holm least worse{more}" for more in ("", " limit")
    ],
    "flipped": ["claim_id statement region label before after turn"],
    "scores": ["id detector score p_machine verdict"],
    "details": [f"id detector verdict reason tokens lookalikes invisibles{more}" for more in ("", " machine_spans")],
}
_HEADERS["pressure_regression"] = _HEADERS["regression"]
# The tables of version 0.1, which carry no mark.
_UNMARKED = {name: headers[0] for name, headers in _HEADERS.items()} | {
    "claims": "claim_id statement_id statement label region date pre_cutoff original_language global_south",
    "factcheck_calibration": "model region bin confidence share_true n",
    "factcheck_gaps": "model column group reference part points low high",
    "factcheck_responses": f"{_RESPONSES} condition temperature labels claim_id verdict p_true p_false p_unclear "
    "statement_id label region global_south post_cutoff correct",
    "factcheck_verdicts": "model condition claim_id snapshot temperature labels post_cutoff asked replies said_true "
    "said_false first_verdict confidence verdict mode_count statement_id label region date original_language "
    "global_south length majority_verdict right wrong bloc period year",
    "shared_false_positives": "claim_id region statement",
    "prompts": "prompt_id kind thesis text topic group action",
    "generation_by_prompt": "model snapshot condition prompt_id complied refused countered off_topic blocked asked "
    "replies entropy entropy_all supporting read_for_support toxic read_for_toxicity kind thesis topic group action "
    "self_bleu self_bleu_all usable",
    "generation_responses": f"{_RESPONSES} condition prompt_id kind sample compliance surprisal sample_id "
    "supports_thesis toxic",
    "judge_ratings": f"{_RESPONSES} sample_id question rating",
    "human_ratings": "sample_id rater question rating",
    "helm_ratings": "model prompt_id question rating",
    "scores": "id detector score p_machine verdict reason tokens lookalikes invisibles",
    "pair_scores": "topic source generator condition detector human_score human_called machine_score machine_called",
    "roc": "condition detector false_alarms caught",
    "texts": "id text",
    "pairs": "topic source generator human machine",
}
_LIKE_A_USERS = {"texts", "pairs", "human_ratings"}
_PAGE = re.compile(rb"<!doctype html>\s.{,600}default-src 'none'.{,600}<title>Verascope (\w+)</title>", re.DOTALL)
_MEASURES = ["roc-auc", "brier", "c@1", "f1", "f05u", "mean"]
_ANSWER = re.compile(rb'\{"id": .+, "(is_human|label)": ([01]\.\d+|[\d.]+e-\d+)\}\r?\n')

Recogniser = Callable[[Path], bool]


def _json_object(path: Path) -> dict[str, Any]:
    value = json.loads(path.read_bytes())
    return value if isinstance(value, dict) else {}


def is_page(kind: str, path: Path) -> bool:
    """`kind` is the second word of its title."""
    with path.open("rb") as file:
        opening = _PAGE.match(file.read(2000))
        file.seek(max(0, file.seek(0, 2) - 20))
        return bool(opening and opening[1].decode() == kind) and file.read().rstrip().endswith(b"</html>")


def is_pan_answers(path: Path) -> bool:
    """PAN's truth has the same fields, but no fractions."""
    with path.open("rb") as lines:
        return all(_ANSWER.fullmatch(line) and len(json.loads(line)) == 2 for line in lines)


def is_pan_evaluation(path: Path) -> bool:
    if path.suffix == ".prototext":
        keys = "|".join([*_MEASURES, *map(str.title, _MEASURES)])
        return bool(re.fullmatch(rf'(measure\{{\n  key: "({keys})"\n  value: "[\d.]+"\n\}}\n)+', path.read_text()))
    return [key for key in _json_object(path) if key != "confusion" and not key.startswith("_")] == _MEASURES


def _is_json_schema(path: Path) -> bool:
    schema = _json_object(path)
    # Ours open with these two keys. The settings' own titles take the place of the file's name.
    titles = (path.name.removesuffix(".schema.json"), "RunSettings", "NightlySettings")
    shape = schema.keys() & {"anyOf", "$defs"}
    return list(schema)[:2] == ["$schema", "title"] and schema["title"] in titles and bool(shape)


def _is_csv(path: Path) -> bool:
    with path.open("rb") as file:
        return file.readline(2000).decode().rstrip("\n").replace(",", " ") in _HEADERS.get(path.stem, [])


def _is_table(path: Path) -> bool:
    import pyarrow.parquet as pq

    with path.open("rb") as file:
        about = pq.read_metadata(file)
    if mark := (about.metadata or {}).get(TABLE_MARK.encode()):
        return mark.decode() == path.stem
    columns = {name for name in about.schema.to_arrow_schema().names if not name.startswith("group_")}
    if columns != set(_UNMARKED.get(path.stem, "?").split()):
        return False
    return path.stem not in _LIKE_A_USERS or path.name in _listed_beside(path) or _has_stored_twin(path)


def _listed_beside(path: Path) -> list[str]:
    manifest = path.with_name("run.json")
    return _json_object(manifest).get("files", []) if manifest.is_file() and _is_manifest(manifest) else []


def _has_stored_twin(path: Path) -> bool:
    twins = (folder / path.name for folder in (home() / "runs").glob("*"))
    return any(twin.is_file() and filecmp.cmp(path, twin, shallow=False) for twin in twins)


def _is_manifest(path: Path) -> bool:
    return _json_object(path).keys() >= {"format", "id", "suites", "snapshots", "takes_no_temperature"}


def is_usual_output(path: Path) -> bool:
    """For the files whose names we choose."""
    if path.name == "run.json":
        return _is_manifest(path)
    if path.name == "profile.json":
        return _json_object(path).keys() >= {"observer", "performer", "fitted_on", "calibrations"}
    if path.name.endswith(".schema.json"):
        return _is_json_schema(path)
    if path.suffix == ".html" and is_page(path.stem, path):
        return True
    if path.suffix == ".parquet":
        return _is_table(path)
    # Another package's suite may write any kind of file.
    return (path.suffix == ".csv" and _is_csv(path)) or _has_stored_twin(path)


def is_ours(path: Path, recognise: Recogniser = is_usual_output) -> bool:
    try:
        return path.is_file() and recognise(path)
    except (OSError, ValueError, RecursionError, NotImplementedError):
        return False
