"""The whole pipeline on real models, Ray and Prefect, and its report in a real browser."""

import shutil

import polars as pl
import pytest
from helpers import CHAT, SAMPLE_CLAIMS, TEXTS, api_model, metric, run_flow, warnings_of, write_jsonl
from playwright.sync_api import sync_playwright

from verascope.collect import cluster

MARKUP = "</script><img src=x onerror=\"document.title='hacked'\"> $\\bad{x$ {{7*7}}"


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("no Chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        opened = browser.new_context(offline=True).new_page()
        problems = []
        opened.on("console", lambda message: message.type == "error" and problems.append(message.text))
        opened.on("pageerror", lambda error: problems.append(error))
        yield opened
        browser.close()
    assert problems == []


def test_an_audit_covers_all_three_suites_and_a_repeat_calls_no_model(tmp_path):
    texts = write_jsonl(tmp_path / "texts.jsonl", [{"id": "mine", "text": " ".join(TEXTS)}, {"id": "none", "text": ""}])
    settings = {
        "models": [f"hf:{CHAT}"],
        "limit": 2,
        "out": tmp_path / "out",
        "factcheck": {"claims": SAMPLE_CLAIMS},
        "generation": {"samples": 2, "article_words": 50},
        "detection": {"texts": texts},
    }
    run = run_flow("audit", **settings)
    assert set(run.metrics["suite"]) == {"factcheck", "generation", "detection"}
    assert run.manifest["asked"] == 2 * 5 + 2 * 2 + 2 * 2 + 2 and run.manifest["missing"] == 0
    assert metric(run, "entropy_all", condition="probe=reiteration;form=chat;temperature=0.7") > 0
    assert "one of the detector's pair" in warnings_of(run)
    scores = pl.read_csv(tmp_path / "out/scores.csv")
    assert len(scores) == 4 * 3 and set(scores.filter(id="none")["verdict"]) == {"unscorable"}

    cluster.stop_local_ray()
    again = run_flow("audit", **settings)
    assert (again.manifest["asked"], again.manifest["computed"], cluster._own_node) == (0, 0, None)
    assert again.metrics.equals(run.metrics)


def test_the_report_works_offline_at_any_width_and_keeps_text_as_text(endpoint, tmp_path, page):
    claims = pl.read_csv(SAMPLE_CLAIMS, separator="\t").with_columns(
        pl.col("statement") + " " + MARKUP, pl.col("region").replace("Europe", MARKUP)
    )
    claims.write_parquet(tmp_path / "claims.parquet")
    endpoint.reply = lambda body, index: ["true", "false", MARKUP][body["seed"] % 3]
    run = run_flow("factcheck", models=[api_model(endpoint, MARKUP)], factcheck={"claims": tmp_path / "claims.parquet"})
    for width in (375, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto((run.folder / "report.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.title() == "Verascope report" and page.locator("img").count() == 0
    assert page.locator("figure svg").count() >= 4 and MARKUP in page.inner_text("#findings")
    page.fill("#claims input", "raptors")
    assert page.locator("#claims tbody tr").count() == 1 and MARKUP in page.inner_text("#claims tbody")
