"""From scores to verdicts at a stated false-alarm rate."""

import json
import math
from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

import polars as pl

from verascope.collect.results import Compute
from verascope.detection.detectors import DETECTORS, OURS, Bench, Scored
from verascope.detection.passages import in_original
from verascope.detection.profile import Calibration
from verascope.detection.repeats import without_repeats
from verascope.readers.languages import ENGLISH, detect_language
from verascope.schemas.tables import SCORES

DETAILS = {"reason": pl.String, "tokens": pl.Int64, "lookalikes": pl.Int64, "invisibles": pl.Int64}
DETAILS |= {"machine_spans": pl.String}
FLAGGED = ["machine", "mixed"]
"""The verdicts that count as a catch, or as a false alarm."""

LIMITS = [
    "A verdict is statistical evidence, not proof. Do not act against a person on it alone.",
    "The false-alarm rate holds for writing like that on which the thresholds were set. It can be higher for "
    "speeches, official statements and formulaic prose; `verascope calibrate` sets thresholds on your own texts.",
    "Short, paraphrased or edited machine text, and text sampled from base models, is often missed.",
]

# In multiples of the false-alarm rate. Most people's texts do not split, so a part's threshold can be more lenient.
_RATE_FOR_A_PART, _RATE_FOR_DOUBT = 3, 20
# The rest counts as a person's if one person in twenty scores as high. A machine's words beside it raise its score.
_PEOPLE_AS_HIGH = 0.05


class Judgement(NamedTuple):
    score: float | None
    p_machine: float | None
    verdict: str
    reason: str | None = None
    """Why there is no firm verdict."""


def is_english(text: str) -> bool:
    return detect_language(text) == ENGLISH


def calibration_of(bench: Bench, name: str) -> Calibration | None:
    return bench.profile.calibrations.get(name) if bench.is_calibrated else None


def judge(bench: Bench, name: str, scored: Scored) -> Judgement:
    if math.isnan(score := scored.scores[name]):
        return Judgement(None, None, "unscorable", "empty, very short or wholly predictable")
    calibration, tokens, fpr = calibration_of(bench, name), scored.tokens[name], bench.settings.fpr
    if calibration is None:
        return Judgement(score, None, "unsure", "no thresholds for this detector and these models")
    if tokens < calibration.lengths[0]:
        return Judgement(score, None, "unsure", f"shorter than {calibration.lengths[0]} tokens")
    if bench.profile.english_only and not is_english(scored.normalised.text):
        return Judgement(score, None, "unsure", "not English prose")
    turned = DETECTORS[name].direction * score
    p_machine = calibration.p_machine(turned, tokens)
    is_past = turned > calibration.threshold(tokens, fpr)
    if name == OURS and scored.parts:
        human, machine = scored.parts
        rate = fpr * _RATE_FOR_A_PART
        has_a_person = human.score < calibration.threshold(human.tokens, max(_PEOPLE_AS_HIGH, rate))
        if has_a_person and (is_past or machine.score > calibration.threshold(machine.tokens, rate)):
            return Judgement(score, p_machine, "mixed")
        if not is_past and machine.score > calibration.threshold(machine.tokens, fpr * _RATE_FOR_DOUBT):
            return Judgement(
                score, p_machine, "unsure", "a part leans machine, but not enough at this false-alarm rate"
            )
    if is_past:
        return Judgement(score, p_machine, "machine")
    if p_machine < 0.5:
        return Judgement(score, p_machine, "human")
    return Judgement(score, p_machine, "unsure", "leans machine, but not enough at this false-alarm rate")


def machine_spans(original: str, scored: Scored) -> str:
    assert scored.parts
    spans = in_original(original, without_repeats(scored.normalised.text), scored.parts[1].spans)
    return json.dumps(spans)


def score_table(bench: Bench, texts: Mapping[str, str], compute: Compute) -> pl.DataFrame:
    """A row for each text and detector."""
    by_text, rows = bench.score(texts.values(), compute), []
    for (text_id, text), name in product(texts.items(), bench.names):
        found = judge(bench, name, scored := by_text[text])
        tampering = scored.normalised.lookalikes, scored.normalised.invisibles
        spans = machine_spans(text, scored) if found.verdict == "mixed" else None
        rows.append((text_id, name, *found, scored.tokens[name], *tampering, spans))
    return pl.DataFrame(rows, schema=SCORES | DETAILS, orient="row")


def calibration_warnings(bench: Bench) -> list[str]:
    humans = min((c.humans for c in bench.profile.calibrations.values()), default=0)
    if bench.is_calibrated and bench.settings.fpr * (humans + 1) < 1:
        return [
            f"The thresholds rest on {humans} human texts, too few to promise {bench.settings.fpr:.1%} false alarms."
        ]
    return []
