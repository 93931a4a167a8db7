"""The PAN'24 contract: which of two texts is the person's, and how good the answers are."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from verascope.collect.results import Compute
from verascope.detection.detectors import DETECTORS, Bench
from verascope.detection.measures import pan_measures
from verascope.readers.pan import Case, read_answers
from verascope.store.outputs import check_outputs
from verascope.store.paths import write_text
from verascope.store.recognition import is_pan_evaluation

_DECLINE_WITHIN = 0.02
"""Of a detector's spread. Answers leave 0.5 smoothly from there, so rounding cannot make one jump."""


def is_human(name: str, score1: float, score2: float) -> float:
    """Above 0.5 says that text 2 is the person's. Swapping the texts mirrors the answer."""
    detector = DETECTORS[name]
    lead = detector.direction * (score1 - score2) / detector.spread
    if math.isnan(lead) or lead == 0:
        return 0.5
    if name == "length":
        # PAN's baseline takes the longer text for the machine's.
        return float(score1 > score2)
    beyond = max(0.0, abs(lead) - _DECLINE_WITHIN)
    # It nears 0 and 1 more slowly than a logistic curve, so that clear cases keep their order.
    return 0.5 + math.copysign(beyond / math.sqrt(3 + beyond**2), lead) / 2


def answer_cases(bench: Bench, cases: Sequence[Case], out_file: Path, compute: Compute) -> None:
    (name,) = bench.names
    scored = bench.score((text for case in cases for text in (case.text1, case.text2)), compute)
    answers = [
        {"id": case.id, "is_human": is_human(name, scored[case.text1].scores[name], scored[case.text2].scores[name])}
        for case in cases
    ]
    write_text(out_file, "".join(json.dumps(answer) + "\n" for answer in answers))


def _rounded(cases: pl.DataFrame) -> dict[str, Any]:
    measures = pan_measures(cases["truth"].to_numpy(), cases["answer"].to_numpy())
    return {name: None if math.isnan(value) else round(value, 3) for name, value in measures.items()}


def evaluate(answers: Path, truth: Path, out_file: Path, prototext: bool = True, sources: bool = True) -> str:
    cases = read_answers(answers, truth)
    results = _rounded(cases)
    names = [out_file.name, *[out_file.with_suffix(".prototext").name] * prototext]
    check_outputs(out_file.parent, names, [answers, truth], is_pan_evaluation)
    if prototext:
        blocks = [f'measure{{\n  key: "{k}"\n  value: "{v}"\n}}\n' for k, v in results.items() if v is not None]
        write_text(out_file.with_suffix(".prototext"), "".join(blocks))
    groups = sorted(cases.filter(pl.col("source") != "").partition_by("source", as_dict=True).items())
    if groups and sources:
        results["_sources"] = {source: _rounded(part) for (source,), part in groups}
    write_text(out_file, text := json.dumps(results, indent=4))
    return text
