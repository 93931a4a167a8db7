"""The snapshots of a watched entry that have been audited, in order."""

from importlib.metadata import version
from typing import Any

from verascope.schemas import keys
from verascope.schemas.errors import InputError
from verascope.schemas.nightly import WatchedModel
from verascope.store.database import Store
from verascope.store.paths import home
from verascope.store.runs import Run, stored_runs

_DOES_NOT_SHAPE_FIGURES = {"models", "out", "budget", "ray_address", "engine", "batch_wait"}


def _protocol(run: Run) -> str:
    """All but the model that shapes a run's figures. When it changes the model is audited again, from the store."""
    settings = {name: value for name, value in run.facts.settings.items() if name not in _DOES_NOT_SHAPE_FIGURES}
    ((model, snapshot),) = run.models
    inputs = [run.manifest.get(name) for name in ("inputs", "template", "classifiers", "judge")]
    inputs += [run.facts.reader.id] if run.facts.reader else []
    return keys.protocol(version("verascope"), run.facts.suites, settings, inputs, model.cutoff, snapshot.form)


def is_accepted(snapshot_id: str) -> bool:
    with Store() as store:
        return bool(store.recall(keys.accepted(snapshot_id)))


def live_and_worse(entry: WatchedModel) -> dict[str, Any] | None:
    """The audit of the entry's latest snapshot, if that failed the gate and has not been accepted."""
    with Store() as store:
        audits = store.recall(keys.lineage(entry.name, entry.base_url, entry.label)) or [{}]
    return audits[-1] if audits[-1].get("worse") and not is_accepted(audits[-1]["snapshot"]) else None


def accept(run_or_model: str) -> Run:
    """Let a snapshot that failed the gate stand. Returns the run in which it failed."""
    failed = [run for run in stored_runs() if run.facts.worse]
    if not (
        named := [run for run in failed if run_or_model in (run.id, run.facts.series, run.facts.snapshots[0].name)]
    ):
        raise InputError(f"{run_or_model} is no run or model that failed the gate; `verascope runs` lists them.")
    with Store() as store:
        store.remember(keys.accepted(named[-1].facts.snapshots[0].id), named[-1].id)
    return named[-1]


class Lineage:
    """Where a freshly opened run's snapshot stands among the entry's earlier ones."""

    def __init__(self, entry: WatchedModel, run: Run) -> None:
        self._key, self._run = keys.lineage(entry.name, entry.base_url, entry.label), run
        ((model, snapshot),) = run.models
        with Store() as store:
            self._audits: list[dict[str, Any]] = store.recall(self._key) or []
        places = [at for at, audit in enumerate(self._audits) if audit["snapshot"] == snapshot.id]
        self.is_known = bool(places)
        # A name that goes back to an old snapshot has changed, and is gated again.
        if places and any(audit["model"] == model.name for audit in self._audits[places[-1] + 1 :]):
            places = []
        self._place = places[-1] if places else len(self._audits)

    @property
    def _own(self) -> dict[str, Any]:
        return self._audits[self._place] if self._place < len(self._audits) else {}

    @property
    def finished_run(self) -> str | None:
        is_done = self._own.get("complete") and self._own["protocol"] == _protocol(self._run)
        return self._own["run"] if is_done else None

    @property
    def last_run(self) -> Run | None:
        """Of this snapshot, whatever it was asked."""
        folder = home() / "runs" / self._own["run"] if self._own else None
        return Run(folder) if folder and folder.is_dir() else None

    @property
    def was_worse(self) -> bool:
        return bool(self._own.get("worse"))

    def previous_run(self, passes_over_worse: bool = False) -> str | None:
        """The latest whole audit of an earlier snapshot, or failing that the latest partial one."""
        kept = [audit for audit in self._audits[: self._place] if (home() / "runs" / audit["run"]).is_dir()]
        if passes_over_worse:
            kept = [audit for audit in kept if not audit.get("worse") or is_accepted(audit["snapshot"])]
        return max(reversed(kept), key=lambda audit: audit["coverage"] >= 0.9)["run"] if kept else None

    def record(self, run: Run, is_worse: bool) -> None:
        ((model, snapshot),) = run.models
        coverage = run.metrics.filter(metric="coverage", slice="all")["value"].min()
        if coverage is None and not run.facts.missing:
            coverage = 1
        audit = {"model": model.name, "snapshot": snapshot.id, "run": run.id, "protocol": _protocol(run)}
        outcome = {"complete": not run.facts.missing, "coverage": coverage or 0, "worse": is_worse}
        outcome["verdict"] = run.facts.verdict if run.facts.worse else self._own.get("verdict", "")
        self._audits[self._place : self._place + 1] = [audit | outcome]
        with Store() as store:
            store.remember(self._key, self._audits)
