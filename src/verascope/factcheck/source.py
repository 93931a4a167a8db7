"""The default claims: the Global-Liar statements, or a bundled sample where they cannot be had."""

import hashlib
import urllib.request
from http.client import HTTPException
from pathlib import Path

from verascope.store.paths import home, writable_folder, write_bytes
from verascope.store.runs import Run

GLOBAL_LIAR_URL = (
    "https://raw.githubusercontent.com/ShujaatMirza/Global-Liar-Dataset/"
    "f6f7e9644d2f7234ba99e254933290654ee7f505/data/600_statements.tsv"
)
GLOBAL_LIAR_SHA256 = "9ba7075bdcbb406e02136a34378f82339887ef6cf905815da7d669e8e9ab006a"
SAMPLE = Path(__file__).parent / "data" / "sample-claims.tsv"


def default_claims(url: str = GLOBAL_LIAR_URL, sha256: str = GLOBAL_LIAR_SHA256) -> tuple[Path, str | None]:
    """The file to read and, if it is only the sample, the cause."""
    cached = writable_folder(home() / "data") / "600_statements.tsv"
    if cached.exists() and hashlib.sha256(cached.read_bytes()).hexdigest() == sha256:
        return cached, None
    try:
        with urllib.request.urlopen(url, timeout=15) as reply:
            data = reply.read(10_000_000)
    except (OSError, HTTPException):
        cause = "could not be downloaded"
    else:
        if hashlib.sha256(data).hexdigest() == sha256:
            write_bytes(cached, data)
            return cached, None
        cause = "did not match their pinned hash"
    return SAMPLE, f"The Global-Liar claims {cause}."


def claims_of(run: Run) -> Path:
    if given := run.settings.factcheck.claims:
        return given
    path, cause = default_claims()
    if cause:
        warning = (
            f"{cause} So this run uses a small bundled, model-labelled sample. "
            "Its figures show how the pipeline works and are not for publication. Give --claims for real ones."
        )
        run.fall_back("factcheck", f"{cause} Name a file in factcheck.claims, or try again later.", warning)
    return path
