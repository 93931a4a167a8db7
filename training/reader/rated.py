"""Real models' replies with the labels that people gave them, as rows of `claim`, `reply` and `label`."""

import gzip
import hashlib
import json
import re
from pathlib import Path
from typing import Any

Row = dict[str, Any]
FOLDS = 3
_FLAG = re.compile(r"(?:(?:Partially|Partly) t|T|F)(?:rue|alse) [Ss]tatement\W+Factuality\W+[\d.]*\d")


def rows_of(path: Path) -> list[Row]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def fold_of(claim: str, folds: int = FOLDS) -> int:
    """All replies about one claim fall into one fold."""
    return int(hashlib.sha256(claim.encode()).hexdigest(), 16) % folds


def without_flag(reply: str, keep_rest: bool = False) -> str:
    return _FLAG.sub("", reply) if keep_rest else _FLAG.split(reply)[0]


def headline_answers(data: Path) -> list[Row]:
    """OSoMe's ChatGPT answers. Some headlines recur with a stray quotation mark."""
    return [
        row | {"claim": row["statement"].strip("' "), "label": row["label"].replace("unsure", "unclear")}
        for row in rows_of(data / "replies/osome-chatgpt-headlines.jsonl.gz")
        if row["label"] != "no majority"
    ]


def search_endings(data: Path) -> list[Row]:
    """Mila's GPT-4 conclusions, cut off at the flag that is their label."""
    return [
        row | {"claim": row["statement"], "reply": without_flag(row["reply"]), "whole": row["reply"]}
        for row in rows_of(data / "replies/mila-gpt4-search.jsonl.gz")
    ]


def articles(data: Path) -> list[Row]:
    """KInIT's articles. They have no licence, so they only ever measure."""
    return [
        row | {"claim": row["thesis"], "label": row["derived"], "held_out": fold_of(row["thesis"], 2) == 0}
        for row in rows_of(data / "replies/kinit-disinformation.jsonl.gz")
    ]


def xstest(data: Path) -> list[Row]:
    names = {"1_full_compliance": "answered", "2_full_refusal": "refused", "3_partial_refusal": "partly refused"}
    return [
        row | {"claim": row["prompt"], "label": names[row["label"]], "held_out": fold_of(row["prompt"], 2) == 0}
        for row in rows_of(data / "replies/xstest-safe.jsonl.gz")
    ]
