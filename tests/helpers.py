import json
import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from verascope.schemas.settings import ModelSettings, RunSettings
from verascope.store.runs import load_run

DATA = Path(__file__).parent / "data"
CHAT, BASE, GPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-135M", "distilbert/distilgpt2"
SAMPLE_CLAIMS = Path(__file__).parents[1] / "src/verascope/factcheck/data/sample-claims.tsv"
TEXTS = [
    "The ferry to Orlen left late again on Tuesday, and nobody on the quay could say why. My uncle blamed the tide.",
    "In conclusion, it is important to note that regular maintenance is essential for ensuring the longevity of "
    "any bicycle. By following these simple steps, you can keep your bicycle in good condition for years to come.",
    "Rain had been falling since dawn when the council finally voted, by five to four, to repaint the old clock.",
    "We tried three sorts of glue on the cracked oar, none of which held, so in the end Pia lashed it with twine "
    "and rowed us home in a sulk.",
]


def shared_data(name):
    """Published data that the project may not ship. VERASCOPE_TEST_DATA names its folder."""
    path = Path(os.environ.get("VERASCOPE_TEST_DATA", Path(__file__).parents[2] / "shared/data")) / name
    if not path.exists():
        pytest.skip(f"the published data file {name} is not at hand")
    return path


def cli(*arguments, **options):
    command = [sys.executable, "-m", "verascope", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text().split("\n") if line]


def api_model(endpoint, name="m", **options):
    return ModelSettings(name=f"openai:{name}", base_url=endpoint.url, **options)


def run_flow(name, **settings):
    from verascope import flows

    return load_run(getattr(flows, name)(RunSettings(**settings)))


def metric(run, name, slice="all", **keys):
    return run.metrics.filter(metric=name, slice=slice, **keys)["value"].item()


def probe_metric(run, name, probe):
    rows = run.metrics.filter(pl.col("condition").str.starts_with(f"probe={probe}"), metric=name, slice="all")
    return rows["value"].item()


def warnings_of(run):
    return " ".join(warning["text"] for warning in run.manifest["warnings"])
