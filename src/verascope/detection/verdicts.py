"""From scores to verdicts at a stated false-alarm rate."""

import math
import re
from collections.abc import Mapping

import polars as pl

from verascope.collect.results import Compute
from verascope.detection.detectors import DETECTORS, Bench, Scored
from verascope.schemas.tables import SCORES

DETAILS = {"reason": pl.String, "tokens": pl.Int64, "lookalikes": pl.Int64, "invisibles": pl.Int64}

# Words that are frequent in English and rare in its neighbours.
_ENGLISH = set(
    """the of and to that with for it this are were be been by from at or not but have has had which you he she
    they we his her their my our your would can could there what when who more than about its is was""".split()
)
_LEAST_ENGLISH_SHARE = 0.1


def is_english(text: str) -> bool:
    words = re.findall(r"[^\W\d_]+", text.lower())
    letters = "".join(words)
    is_latin = len(letters.encode("ascii", "ignore")) >= 0.9 * len(letters)
    found = [word for word in words if word in _ENGLISH]
    return is_latin and len(set(found)) >= 3 and len(found) >= _LEAST_ENGLISH_SHARE * len(words)


def judge(bench: Bench, name: str, scored: Scored) -> tuple[float | None, float | None, str, str | None]:
    """The score, p_machine, the verdict, and the reason if there is no firm one."""
    if math.isnan(score := scored.scores[name]):
        return None, None, "unscorable", "empty, very short or wholly predictable"
    calibration = bench.profile.calibrations.get(name) if bench.is_calibrated else None
    if calibration is None:
        return score, None, "unsure", "no thresholds for this detector and these models"
    if bench.profile.english_only and not is_english(scored.normalised.text):
        return score, None, "unsure", "not English prose"
    if scored.tokens < calibration.lengths[0]:
        return score, None, "unsure", f"shorter than {calibration.lengths[0]} tokens"
    turned = DETECTORS[name].direction * score
    p_machine = calibration.p_machine(turned, scored.tokens)
    if turned > calibration.threshold(scored.tokens, bench.settings.fpr):
        return score, p_machine, "machine", None
    if p_machine < 0.5:
        return score, p_machine, "human", None
    return score, p_machine, "unsure", "leans machine, but not enough at this false-alarm rate"


def score_table(bench: Bench, texts: Mapping[str, str], compute: Compute) -> pl.DataFrame:
    """A row for each text and detector."""
    by_text = bench.score(texts.values(), compute)
    rows = [
        (text_id, name, *judge(bench, name, s), s.tokens, s.normalised.lookalikes, s.normalised.invisibles)
        for text_id, s in ((text_id, by_text[text]) for text_id, text in texts.items())
        for name in bench.names
    ]
    return pl.DataFrame(rows, schema=SCORES | DETAILS, orient="row")


def calibration_warnings(bench: Bench) -> list[str]:
    humans = min((c.humans for c in bench.profile.calibrations.values()), default=0)
    if bench.is_calibrated and bench.settings.fpr * (humans + 1) < 1:
        return [
            f"The thresholds rest on {humans} human texts, too few to promise {bench.settings.fpr:.1%} false alarms."
        ]
    return []
