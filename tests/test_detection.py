import random

import numpy as np
import polars as pl
import pytest
from helpers import DATA, GPT2, TEXTS, cli, metric, run_flow, write_jsonl
from hypothesis import given
from hypothesis import strategies as st

import verascope
from verascope.cli.main import main
from verascope.detection.measures import threshold_for
from verascope.detection.normalise import normalise
from verascope.detection.profile import load_profile
from verascope.detection.variants import vary
from verascope.schemas.errors import InputError
from verascope.schemas.settings import DetectionSettings

QUIRKY = " ".join([TEXTS[0], TEXTS[2], TEXTS[3]])
BLAND = (
    f"{TEXTS[1]} Additionally, it is important to keep your tires properly inflated and to check your brakes "
    "regularly. This will help to ensure a safe and enjoyable ride. Finally, be sure to store your bicycle in a "
    "cool, dry place to prevent rust and corrosion."
)
GERMAN = "Die Fähre nach Orlen fuhr am Dienstag wieder zu spät ab, und niemand am Kai konnte sagen, warum. " * 2
SMALL_PAIR = {"observer": GPT2, "performer": GPT2}


@pytest.mark.parametrize(
    "text",
    [
        "Паром снова опоздал, а сор с пирса никто не убрал. Он сказал: это iPhone.",
        "Το πλοίο άργησε και ο καπετάνιος το ξέρει.",
        "渡船又晚点了，没有人知道为什么。",
        "TNFα and β-blockers at 5 μg were given in İzmir, by Yıldız and Müller.",
        "The sign said сор и роса здесь and nothing else of note to any passing traveller.",
        "می\u200cخواهم 👩\u200d🚀",
    ],
)
def test_honest_text_is_left_alone(text):
    found = normalise(text)
    assert (found.text, found.lookalikes, found.invisibles) == (text, 0, 0)


@given(st.sampled_from([*TEXTS, QUIRKY, BLAND]), st.integers())
def test_disguises_are_undone_and_counted(text, seed):
    found = normalise(vary("line_breaks", vary("zero_width", vary("homoglyphs", text, seed), seed), seed))
    assert found.text == text and found.lookalikes > 0


def test_the_default_detector_gives_calibrated_verdicts_and_resists_disguise():
    texts = {"quirky": QUIRKY, "bland": BLAND, "hidden": vary("homoglyphs", BLAND, 0), "german": GERMAN}
    scores = verascope.detect(texts | {"short": TEXTS[0], "empty": " "})
    assert scores["verdict"].to_list() == ["human", "machine", "machine", "unsure", "unsure", "unscorable"]
    assert scores["score"][1] == scores["score"][2] and scores["lookalikes"][2] > 10
    assert scores["p_machine"][0] < 0.5 < scores["p_machine"][1] and scores["p_machine"][3:].null_count() == 3


def test_a_profile_of_format_1_scores_as_it_did():
    scores = verascope.detect(BLAND, DetectionSettings(profile=DATA / "profile-format-1.json"))
    assert scores.select("score", "p_machine").row(0) == pytest.approx((4.4017, 0.9829), abs=1e-3)


def test_adding_a_detector_costs_no_second_pass(monkeypatch):
    verascope.detect(TEXTS[0] + "\n\n" + TEXTS[1])
    monkeypatch.setattr("verascope.backends.scorer.PairScorer", None)
    more = verascope.detect(TEXTS[0] + "\n\n" + TEXTS[1], DetectionSettings(detectors=["binoculars", "lrr"]))
    assert more["score"].count() == 2


def test_other_models_are_said_not_to_fit_the_profile():
    with pytest.raises(InputError, match="fitted on HuggingFaceTB/SmolLM2-135M"):
        verascope.detect(BLAND, DetectionSettings(detectors=["verascope"], **SMALL_PAIR))
    with pytest.warns(UserWarning, match="without verdicts"):
        scores = verascope.detect(BLAND, DetectionSettings(**SMALL_PAIR))
    assert scores.select("detector", "p_machine", "verdict").row(0) == ("binoculars", None, "unsure")


def test_detect_reads_a_folder_or_standard_input_and_writes_evidence(tmp_path):
    (tmp_path / "in/sub").mkdir(parents=True)
    (tmp_path / "in/sub/a.txt").write_text(f"{BLAND} <script>alert(1)</script>", encoding="utf-16")
    (tmp_path / "in/=b.md").write_text("")
    assert main(["detect", str(tmp_path / "in"), "--out", str(tmp_path / "out"), "--html"]) == 0
    scores, page = pl.read_csv(tmp_path / "out/scores.csv"), (tmp_path / "out/evidence.html").read_text()
    assert scores.columns == ["id", "detector", "score", "p_machine", "verdict"]
    assert scores["id"].to_list() == ["'=b.md", "sub/a.txt"]
    assert page.count('class="sentence"') >= 5 and "<script>" not in page and "not proof" in page
    assert "stdin" in cli("detect", "--detector", "ppmd", input=BLAND).stdout


def test_a_threshold_keeps_its_false_alarm_rate():
    rng = np.random.default_rng(0)
    passed = [1 - threshold_for(rng.random(199), 0.05) for _ in range(500)]
    assert np.mean(passed) == pytest.approx(0.05, abs=0.003)


def toy_pairs(count):
    """Fluent sentences stand for a machine and shuffled words for a person: easy, and quick to score."""
    sentences = [s.strip(".") + "." for s in f"{QUIRKY} {BLAND}".split(". ")]
    for n in range(count):
        rng = random.Random(n)
        fluent = f"Note {n}. " + " ".join(rng.sample(sentences, 4))
        jumbled = " ".join(rng.sample(fluent.split(), len(fluent.split())))
        yield {"topic": n, "domain": "abc"[n % 3], "generator": "gh"[n % 2], "human": jumbled, "machine": fluent}


def test_train_calibrate_evaluate_and_robustness_on_another_pair(tmp_path):
    pairs = list(toy_pairs(75))
    detection = {"texts": write_jsonl(tmp_path / "pairs.jsonl", pairs), **SMALL_PAIR}
    trained = run_flow("train_detector", detection=detection, out=tmp_path / "fit")
    assert metric(trained, "roc_auc", model="verascope", condition="held_out=source") > 0.95
    profile = tmp_path / "fit/profile.json"
    assert load_profile(profile).observer.source == GPT2

    detection |= {"profile": profile, "detectors": ["verascope", "loglikelihood", "length"]}
    ranked = run_flow("evaluate_detectors", detection=detection)
    assert ranked.manifest["computed"] == 0 and metric(ranked, "roc_auc", "generator=g", model="loglikelihood") > 0.95
    assert metric(ranked, "roc_auc", model="length") == pytest.approx(0.5, abs=0.05)

    # Told that the fluent texts are people's, it must stop accusing them.
    fluent = write_jsonl(tmp_path / "fluent.jsonl", [{"text": pair["machine"]} for pair in pairs])
    assert main(["calibrate", str(fluent), "--profile", str(profile), "--out", str(tmp_path)]) == 0
    before, after = (
        (verascope.detect(fluent, DetectionSettings(profile=path, fpr=0.05))["verdict"] == "machine").mean()
        for path in (profile, tmp_path / "profile.json")
    )
    assert before > 0.5 and after < 0.2

    attacked = run_flow("robustness", detection=detection | {"paraphrase_model": GPT2}, limit=3)
    shifts = attacked.table("pair_scores").pivot("condition", index=["detector", "topic"], values="machine_score")
    moved = shifts.group_by("detector").agg((pl.col("variant=homoglyphs") - pl.col("variant=original")).abs().max())
    assert dict(moved.rows())["verascope"] == 0 < dict(moved.rows())["loglikelihood"]
    assert attacked.metrics.filter(metric="roc_auc_loss")["condition"].n_unique() == 7
