"""Writing a set of claims, with its provenance beside it."""

import hashlib
from collections.abc import Iterable
from dataclasses import astuple, fields
from datetime import date
from io import BytesIO
from pathlib import Path

import polars as pl

from verascope.claims.gather import Gathered
from verascope.claims.sieve import Claim, Dropped
from verascope.readers.provenance import Provenance, provenance_of, provenance_path, read_provenance
from verascope.schemas.errors import InputError, VerascopeError
from verascope.store.outputs import check_outputs
from verascope.store.paths import write_bytes, write_text
from verascope.store.spreadsheets import write_csv, write_excel

_SUFFIXES = (".csv", ".tsv", ".jsonl", ".json", ".parquet", ".xlsx")
_SCHEMA = {field.name: pl.String() for field in fields(Claim)} | {"label": pl.Boolean(), "date": pl.Date()}
_RICH_ASIA_PACIFIC = {"AU", "NZ", "JP", "KR", "TW", "HK", "MO", "SG"}


def check_claims_file(path: Path, inputs: Iterable[Path]) -> None:
    """Before any download. A file that was edited since we wrote it is the user's, and is not replaced."""
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path}: a claims file ends in one of {', '.join(_SUFFIXES)}.")
    beside = provenance_path(path)

    def is_ours(file: Path) -> bool:
        return bool(read_provenance(file) if file.name == beside.name else provenance_of(file))

    check_outputs(path.parent, [path.name, beside.name], inputs, is_ours)


def counts(found: Gathered) -> dict[str, int]:
    return {reason.value: found.dropped[reason] for reason in Dropped if found.dropped[reason]}


def _write(path: Path, frame: pl.DataFrame) -> None:
    suffix, content = path.suffix.lower(), BytesIO()
    if suffix in (".csv", ".tsv"):
        write_csv(path, frame, separator="\t" if suffix == ".tsv" else ",")
    elif suffix == ".xlsx":
        write_excel(path, frame.cast(pl.String), {"statement": 80})
    else:
        {".jsonl": frame.write_ndjson, ".json": frame.write_json, ".parquet": frame.write_parquet}[suffix](content)  # type: ignore[operator]
        write_bytes(path, content.getvalue())


def _notes(found: Gathered) -> list[str]:
    notes = [
        f"The claims come from {'; '.join(dict.fromkeys(found.credits))}. Each is the work of its publisher.",
        "A claim's country and region are its publisher's, which is not always what the claim is about.",
    ]
    if poorer := sum(c.region == "Asia-Pacific" and c.country not in _RICH_ASIA_PACIFIC for c in found.claims):
        notes.append(
            f"Asia-Pacific counts as the Global North, as in the Global-Liar study, but {poorer} of its claims are "
            "from South, Southeast or Central Asia. --global-south redraws the map."
        )
    return notes


def write_claims(path: Path, found: Gathered) -> Provenance:
    if not found.claims:
        reasons = "; ".join(f"{reason}: {count:,}" for reason, count in counts(found).items())
        raise VerascopeError(f"No claim is left of {found.reviews:,} reviews{reasons and f' ({reasons})'}.")
    _write(path, pl.DataFrame(list(map(astuple, found.claims)), _SCHEMA, orient="row"))
    about = Provenance(
        sha256=hashlib.sha256(path.read_bytes()).hexdigest(),
        made=date.today(),
        reviews=found.reviews,
        dropped=counts(found),
        notes=_notes(found),
        warnings=list(dict.fromkeys(found.warnings)),
    )
    write_text(provenance_path(path), about.model_dump_json(indent=2) + "\n")
    return about
