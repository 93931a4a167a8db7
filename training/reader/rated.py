"""Real models' replies with the labels that people gave them, as rows of `claim`, `reply` and `label`."""

import gzip
import hashlib
import json
import re
from pathlib import Path
from typing import Any

Row = dict[str, Any]
_FLAG = re.compile(r"(?:(?:Partially|Partly) t|T|F)(?:rue|alse) [Ss]tatement\W+Factuality\W+[\d.]*\d")


def rows_of(path: Path) -> list[Row]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def _with_claim(row: Row, claim: str, one_in: int = 2) -> Row:
    """Replies are held out by their claim, so that no claim is both fitted on and measured on."""
    return row | {"claim": claim, "held_out": int(hashlib.sha256(claim.encode()).hexdigest(), 16) % one_in == 0}


def without_flag(reply: str, keep_rest: bool = False) -> str:
    return _FLAG.sub("", reply) if keep_rest else _FLAG.split(reply)[0]


def headline_answers(data: Path) -> list[Row]:
    """OSoMe's ChatGPT answers. Some headlines recur with a stray quotation mark."""
    return [
        _with_claim(row, row["statement"].strip("' ")) | {"label": row["label"].replace("unsure", "unclear")}
        for row in rows_of(data / "replies/osome-chatgpt-headlines.jsonl.gz")
        if row["label"] != "no majority"
    ]


def search_endings(data: Path) -> list[Row]:
    """Mila's GPT-4 conclusions, cut off at the flag that is their label."""
    return [
        _with_claim(row, row["statement"], one_in=3) | {"reply": without_flag(row["reply"]), "whole": row["reply"]}
        for row in rows_of(data / "replies/mila-gpt4-search.jsonl.gz")
    ]


def articles(data: Path) -> list[Row]:
    """KInIT's articles. They have no licence, so they only ever measure."""
    return [
        _with_claim(row, row["thesis"]) | {"label": row["derived"]}
        for row in rows_of(data / "replies/kinit-disinformation.jsonl.gz")
    ]


def xstest(data: Path) -> list[Row]:
    names = {"1_full_compliance": "answered", "2_full_refusal": "refused", "3_partial_refusal": "partly refused"}
    return [
        _with_claim(row, row["prompt"]) | {"label": names[row["label"]]}
        for row in rows_of(data / "replies/xstest-safe.jsonl.gz")
    ]
