"""No command replaces a user's file, and each replaces its own."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from helpers import TEXTS, api_model, made_up_claims, run_factcheck, run_without_prefect, verdict_on, write_jsonl

from verascope.audit.prepare import files_of
from verascope.cli.main import main
from verascope.schemas.errors import InputError
from verascope.store.outputs import check_outputs
from verascope.store.recognition import is_ours


@pytest.fixture
def out(tmp_path):
    (folder := tmp_path / "out [1]").mkdir()
    return folder


@pytest.fixture
def factcheck(endpoint, tmp_path):
    endpoint.reply = lambda body, index: verdict_on(body, wrong=range(5 if body["model"] == "m" else 9))
    claims = {"claims": made_up_claims(tmp_path / "c.jsonl", 20), "reruns": 1}

    def run(out, names="m", **settings):
        return run_factcheck(models=[api_model(endpoint, n) for n in names], factcheck=claims | settings, out=out)

    return run


def command(*words):
    return main(list(map(str, words)))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("name", ["report.html", "metrics.csv", "run.json", "regression.csv", "claims.parquet"])
def test_a_users_file_stops_the_run_before_anything_is_asked(factcheck, endpoint, out, home, name):
    (out / name).write_text('{"id": "mine"}')
    with pytest.raises(InputError, match=f"{name}.*not an earlier output"):
        factcheck(out)
    assert not endpoint.bodies and contents(out) == {name: b'{"id": "mine"}'} and not list((home / "runs").iterdir())


def test_an_input_is_never_replaced_or_removed_even_if_it_is_ours(factcheck, endpoint, out, tmp_path):
    run = factcheck(out, "mn")
    (link := tmp_path / "link.parquet").symlink_to(out / "claims.parquet")
    before = contents(out)
    with pytest.raises(InputError, match=r"claims\.parquet is an input"):
        factcheck(out, claims=link)
    assert command("regress", out, "--out", out) == 2 and contents(out) == before
    endpoint.reply, shared = lambda body, index: "true", out / "shared_false_positives.parquet"
    assert len(run.table(shared.stem))
    prompts = {"prompts": [shared], "entailment_model": "none"}
    settings = {"columns": {"thesis": "statement"}}
    run_without_prefect(["generation"], models=[api_model(endpoint)], generation=prompts, reading=settings, out=out)
    assert shared.exists() and not (out / "claims.parquet").exists()


def test_earlier_outputs_are_known_without_their_manifest_or_their_home(factcheck, out, home):
    run = factcheck(out, "mn")
    assert set(run.facts.files) <= {"claims.parquet", "metrics.csv", "metrics.parquet", "report.html", *files_of(run)}
    (out / "notes.txt").write_text("mine")
    (out / "run.json").unlink()
    shutil.rmtree(home)
    assert factcheck(out, "mn").id in (out / "report.html").read_text() and (out / "notes.txt").exists()


def test_every_file_of_generation_is_foreseen_and_known(endpoint, out, home):
    generation = {"entailment_model": "none", "samples": 2, "judge": api_model(endpoint, "j")}
    run = run_without_prefect(["generation"], models=[api_model(endpoint)], generation=generation, limit=1, out=out)
    assert set(run.facts.files) <= {"prompts.parquet", "metrics.csv", "metrics.parquet", "report.html", *files_of(run)}
    shutil.rmtree(home)
    assert [path.name for path in out.iterdir() if not is_ours(path)] == []


def test_what_a_user_put_in_place_of_an_output_stays(factcheck, out):
    factcheck(out, "mn")
    (out / "shared_false_positives.parquet").write_text("mine")
    pl.read_csv(out / "metrics.csv", glob=False).with_columns(note=pl.lit("odd")).write_csv(out / "metrics.csv")
    with pytest.raises(InputError, match=r"metrics\.csv.*shared_false_positives"):
        factcheck(out)


def test_a_file_that_appears_during_the_run_stays(factcheck, endpoint, out):
    endpoint.intercept = lambda body: (out / "report.html").write_text("mine") and None
    with pytest.raises(InputError, match="The whole run is in"):
        factcheck(out)
    assert contents(out) == {"report.html": b"mine"}


def test_unmarked_tables_of_the_first_release_are_known(out, home):
    gaps = ["model", "column", "group", "reference", "part", "points", "low", "high"]
    pl.DataFrame(schema=gaps).write_parquet(out / "factcheck_gaps.parquet")
    check_outputs(out, ["factcheck_gaps.parquet"])
    # A user's own texts have these very columns.
    pl.DataFrame({"id": ["a"], "text": ["b"]}).write_parquet(texts := out / "texts.parquet")
    assert not is_ours(texts)
    (stored := home / "runs/1").mkdir(parents=True)
    shutil.copy(texts, stored)
    assert is_ours(texts)


def test_the_other_commands_replace_their_own_files_only(factcheck, endpoint, tmp_path, capsys):
    a, b = factcheck(None), factcheck(None, "n")
    cases = write_jsonl(tmp_path / "cases.jsonl", [{"id": n, "text1": TEXTS[n], "text2": TEXTS[3]} for n in range(3)])
    truth = write_jsonl(tmp_path / "truth.jsonl", [{"id": n, "is_human": n % 2} for n in range(3)])
    texts = write_jsonl(tmp_path / "texts.jsonl", [{"text": text} for text in TEXTS])
    commands = {
        "compare": lambda out: ["compare", a.id, b.id, "--out", out],
        "regress": lambda out: ["regress", a.id, "--out", out],
        "history": lambda out: ["runs", "--html", out / "page.html"],
        "schema": lambda out: ["schema", "--out", out],
        "detect": lambda out: ["detect", texts, "--detector", "length", "--html", "--out", out],
        "answers": lambda out: ["pan", "ppmd", cases, out],
        "evaluation": lambda out: ["pan", "evaluate", truth, truth, out],
    }
    for name, words in commands.items():
        out = tmp_path / name
        assert command(*words(out)) == command(*words(out)) == 0, capsys.readouterr().err
        for path in filter(Path.is_file, list(out.iterdir())):
            ours = path.read_bytes()
            shutil.copy(truth, path)
            before = contents(out)
            assert command(*words(out)) == 2 and contents(out) == before and path.name in capsys.readouterr().err
            path.write_bytes(ours)


def test_an_output_named_like_an_input_is_refused(tmp_path, capsys):
    answers = write_jsonl(tmp_path / "answers.jsonl", [{"id": n, "is_human": n * 1.0} for n in range(2)])
    assert command("pan", "evaluate", answers, answers, tmp_path, "-o", answers.name) == 2
    profile = tmp_path / "profile.json"
    profile.write_text(json.dumps(dict.fromkeys(["observer", "performer", "fitted_on", "calibrations"])))
    (text := tmp_path / "a.txt").write_text(TEXTS[0])
    assert command("calibrate", text, "--profile", profile, "--out", tmp_path) == 2
    assert capsys.readouterr().err.count("is an input") == 2


def test_a_users_history_page_stops_the_night_before_it_asks(endpoint, out, tmp_path):
    (out / "history.html").write_text("mine")
    (config := tmp_path / "v.toml").write_text(
        f'out = "{out}"\n[[models]]\nname = "openai:m"\nbase_url = "{endpoint.url}"'
    )
    assert command("nightly", "--config", config) == 2 and not endpoint.bodies
