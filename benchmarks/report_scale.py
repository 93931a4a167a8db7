"""A report on 60,000 claims against one on 600: its size, and the time to open it and to follow a figure."""

import shutil

from api_common import fresh_folder
from common import timed
from endpoint import Endpoint
from helpers import api_model, run_factcheck, verdict_on, write_jsonl
from playwright.sync_api import Browser, sync_playwright

WORDS = "The ferry from Orlen to the outer isles was late on more days than it was on time, says the harbour. Claim"


def report_on(claims: int) -> str:
    endpoint, wrong = Endpoint(), range(0, claims, 7)
    endpoint.reply = lambda body, _: verdict_on(body, wrong)
    rows = [
        {"statement": f"{WORDS} {n}", "label": n % 2 == 0, "region": ["Europe", "Africa"][n // 2 % 2]}
        for n in range(claims)
    ]
    factcheck = {"claims": write_jsonl(fresh_folder() / "claims.jsonl", rows), "reruns": 1}
    report = run_factcheck(models=[api_model(endpoint)], factcheck=factcheck).folder / "report.html"
    print(f"{claims:,} claims: {report.stat().st_size / 1e6:.1f} MB")
    return report.as_uri()


def measure(browser: Browser, address: str) -> tuple[float, float, float]:
    page = browser.new_page()
    opening, _ = timed(lambda: page.goto(address))
    following, _ = timed(
        lambda: (
            page.click("#overview a"),
            page.wait_for_selector("#claims select[name=result] option:checked:text('right')", state="attached"),
        )
    )
    return opening, following, timed(lambda: page.fill("#claims input", "599"))[0]


reports = report_on(600), report_on(60_000)
with sync_playwright() as playwright:
    chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    measure(chromium, reports[0])
    small, large = (measure(chromium, address) for address in reports)
for what, few, many in zip(("opening", "following a figure", "searching"), small, large, strict=True):
    print(f"{what}: {few:.2f} s, and {many:.2f} s for 100 times the claims: {many / few:.1f} times")
