"""A run: a folder of tables with a manifest. Steps pass its id and find everything else there."""

import hashlib
import json
import re
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any, Self

import polars as pl

from verascope.schemas.errors import InputError
from verascope.schemas.records import Snapshot
from verascope.schemas.settings import ModelSettings, RunSettings
from verascope.store.paths import home, replacing, writable_folder, write_text

RUN_FORMAT = 1
_MANIFEST = "run.json"
_PACKAGES = ["verascope", "torch", "transformers", "vllm", "openai", "ray", "prefect", "statsmodels", "sacrebleu"]


def _versions() -> dict[str, str]:
    found = {}
    for name in _PACKAGES:
        try:
            found[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return found


class Run:
    """A finished or running audit. `id`, `folder`, `manifest`, `metrics`, `tables` and `table` are public."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            self.manifest: dict[str, Any] = json.loads((folder / _MANIFEST).read_bytes())
            self.id: str = self.manifest["id"]
            newer = self.manifest["format"] > RUN_FORMAT
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(f"{folder}: not a run's folder (it has no readable {_MANIFEST}).") from None
        if newer:
            raise InputError(f"{folder}: written by a newer Verascope. Upgrade to read it.")

    @classmethod
    def create(cls, settings: RunSettings, suites: Sequence[str]) -> Self:
        now = datetime.now(UTC)
        run_id = f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
        manifest = {
            "format": RUN_FORMAT,
            "id": run_id,
            "started": now.isoformat(timespec="seconds"),
            "finished": None,
            "suites": list(suites),
            "versions": _versions(),
            "settings": settings.model_dump(mode="json"),
            "snapshots": [],
            "inputs": {},
            "takes_no_temperature": [],
            "asked": 0,
            "computed": 0,
            "missing": 0,
            "warnings": [],
            "notes": [],
        }
        folder = writable_folder(home() / "runs" / run_id)
        write_text(folder / _MANIFEST, json.dumps(manifest))
        return cls(folder)

    @property
    def settings(self) -> RunSettings:
        return RunSettings.model_validate(self.manifest["settings"])

    @property
    def models(self) -> list[tuple[ModelSettings, Snapshot]]:
        return list(zip(self.settings.models, (Snapshot(**s) for s in self.manifest["snapshots"]), strict=True))

    @property
    def judge(self) -> tuple[ModelSettings, Snapshot] | None:
        model, snapshot = self.settings.generation.judge, self.manifest.get("judge")
        return (model, Snapshot(**snapshot)) if model and snapshot else None

    @property
    def tables(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob("*.parquet"))

    @property
    def metrics(self) -> pl.DataFrame:
        return self.table("metrics")

    def table(self, name: str, columns: Sequence[str] | None = None) -> pl.DataFrame:
        if name not in self.tables:
            raise InputError(f"Run {self.id} has no table {name!r} (it has: {', '.join(self.tables)}).")
        return pl.read_parquet(self.folder / f"{name}.parquet", columns=list(columns) if columns else None, glob=False)

    def write(self, name: str, frame: pl.DataFrame) -> None:
        with replacing(self.folder / f"{name}.parquet") as partial:
            frame.write_parquet(partial)

    def record(self, **entries: Any) -> None:
        self.manifest |= entries
        write_text(self.folder / _MANIFEST, json.dumps(self.manifest, indent=2) + "\n")

    def record_snapshots(self, snapshots: Sequence[Snapshot]) -> None:
        self.record(snapshots=[asdict(snapshot) for snapshot in snapshots])

    def record_input(self, name: str, path: Path, content: bytes | None = None) -> None:
        sha256 = hashlib.sha256(path.read_bytes() if content is None else content).hexdigest()
        self.record(inputs=self.manifest["inputs"] | {name: {"file": path.name, "sha256": sha256}})

    def warn(self, suite: str, *texts: str) -> None:
        """Something that changes how far the figures can be trusted. Shown in the terminal too."""
        self._add("warnings", suite, texts)

    def note(self, suite: str, *texts: str) -> None:
        self._add("notes", suite, texts)

    def _add(self, kind: str, suite: str, texts: Sequence[str]) -> None:
        known = {(entry["suite"], entry["text"]) for entry in self.manifest[kind]}
        fresh = [{"suite": suite, "text": text} for text in dict.fromkeys(texts) if (suite, text) not in known]
        self.record(**{kind: self.manifest[kind] + fresh})

    def copy_to(self, out: Path) -> None:
        """Replace an earlier run's files in `out`, and touch nothing else there."""
        writable_folder(out)
        try:
            earlier = Run(out).manifest.get("files", [])
        except InputError:
            earlier = []
        # Without its manifest a half-replaced folder cannot be taken for a run.
        (out / _MANIFEST).unlink(missing_ok=True)
        for name in set(earlier) - set(self.manifest["files"]):
            (out / Path(name).name).unlink(missing_ok=True)
        for name in [*self.manifest["files"], _MANIFEST]:
            with replacing(out / name) as partial:
                shutil.copyfile(self.folder / name, partial)


def stored_runs() -> Iterator[Run]:
    """Every run under VERASCOPE_HOME that this version can open, oldest first."""
    for manifest in sorted((home() / "runs").glob(f"*/{_MANIFEST}")):
        with suppress(InputError):
            yield Run(manifest.parent)


def load_run(run: str | Path) -> Run:
    """Open a run by its id or its folder."""
    stored = home() / "runs" / str(run)
    if re.fullmatch(r"[\w-]+", str(run)) and stored.is_dir():
        return Run(stored)
    if not Path(run).is_dir():
        raise InputError(f"{run}: no such run id or folder.")
    return Run(Path(run))


def load_finished_run(run: str | Path) -> Run:
    if not (opened := load_run(run)).manifest["finished"]:
        raise InputError(f"Run {opened.id} did not finish. Run its command again.")
    return opened
