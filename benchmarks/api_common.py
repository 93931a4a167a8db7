"""Running the command against the tests' loopback endpoint, which lives in this process."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import common  # noqa: F401  (puts tests/ on the path)
from endpoint import Endpoint
from helpers import made_up_claims

WORK = Path(os.environ["VERASCOPE_HOME"])


def fresh_folder() -> Path:
    return Path(tempfile.mkdtemp(dir=WORK))


def start_factcheck(endpoint: Endpoint, claims: int, *flags: object, home: Path | None = None) -> subprocess.Popen[Any]:
    """On an empty store, unless `home` names one. The run's folder is `home`/out."""
    home = home or fresh_folder()
    arguments = ["--model", "openai:m", "--base-url", endpoint.url, "--out", home / "out", *flags]
    arguments += ["--claims", made_up_claims(home / "claims.jsonl", claims)]
    return subprocess.Popen(
        [sys.executable, "-m", "verascope", "factcheck", *map(str, arguments)],
        env=os.environ | {"VERASCOPE_HOME": str(home)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def finish(process: subprocess.Popen[Any]) -> None:
    if process.wait():
        raise SystemExit(f"verascope ended with exit code {process.returncode}")
