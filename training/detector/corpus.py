"""The published sets behind the default detector, and which of them serve what."""

import gzip
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

HELD_OUT = [
    *(f"l2r/{domain}" for domain in ("culture", "finance", "legal", "sports", "technical")),
    "mgt-eval/peer-review",
    "maide-up/review",
    "fast-detect-gpt/news",
]
"""Of the training folder: these choose the checkpoint and set the thresholds."""
CHOSEN_ON = ["m4", "mixset", "apt-eval", "tweepfake"]
"""Of the measuring folder: the design's constants were chosen with these in view. The others only report."""
_FEWEST_WORDS_TO_HALVE = 140


def rows_of(folder: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for path in sorted(folder.glob("*.jsonl.gz")) for line in gzip.open(path, "rt")]


def training_rows(corpus: Path) -> list[dict[str, Any]]:
    """Only English has people's texts from enough sources to test false alarms on unseen ones."""
    return [
        {name: row[name] for name in ("text", "label", "domain", "generator", "family", "group")}
        | {"source": f"{row['source']}/{row['domain']}"}
        for row in rows_of(corpus / "train")
        if row["language"] == "en" and row["label"] != "mixed"
    ]


def halves(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """For each topic, half of a person's text and half of a machine's. Who comes first alternates."""
    by_topic: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
    for row in rows:
        if row["family"] != "base" and len(row["text"].split()) >= _FEWEST_WORDS_TO_HALVE:
            by_topic[row["group"]].setdefault(row["label"], row)
    made = []
    for sides in by_topic.values():
        if "human" in sides and "machine" in sides:
            first, second = (sides[label]["text"].split() for label in ("human", "machine")[:: (-1) ** len(made)])
            half = min(len(first), len(second)) // 2
            made.append(sides["machine"] | {"text": " ".join(first[:half] + second[-half:]), "label": "halves"})
    return made
