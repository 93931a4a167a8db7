"""What changed between two runs, and whether it is real."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from verascope.audit.gate import judge_changes, smaller_bloc
from verascope.schemas.errors import InputError
from verascope.schemas.nightly import GateSettings
from verascope.stats.few_items import FEWEST_ITEMS
from verascope.store.runs import Run, load_finished_run
from verascope.suites.contract import suite_named
from verascope.suites.pairing import Pairing, Side


@dataclass(frozen=True)
class Comparison:
    """`figures` has the columns of comparison.csv, and `flipped` the claims whose verdict changed."""

    figures: pl.DataFrame
    flipped: pl.DataFrame
    notes: list[str]
    caveats: list[str]
    """The notes that say what was left out because the runs differ."""

    @property
    def worse(self) -> bool:
        return bool(self.figures["worse"].any())

    @property
    def verdict(self) -> str:
        failed = self.figures.filter("worse").select("figure", "before", "after").rows()
        moves = ", ".join(f"{name.replace('_', ' ')} {before:.1f} to {after:.1f}" for name, before, after in failed)
        return f"Worse: {moves}." if failed else "No gated figure is clearly worse."


def side_of(run: Run, model: str | None = None) -> Side:
    names = [snapshot.name for snapshot in run.facts.snapshots]
    if not names:
        raise InputError(f"Run {run.id} audited no model, so it cannot be compared.")
    if model not in names and (model or len(names) > 1):
        raise InputError(f"Run {run.id} holds {', '.join(names)}. Pick one of each run's with --models OLD NEW.")
    return Side(run, model or names[0])


def pair_up(baseline: Side, candidate: Side) -> Pairing:
    sides, pairing = [baseline, candidate], Pairing()
    for name in dict.fromkeys([*candidate.run.facts.suites, *baseline.run.facts.suites]):
        if all(name in side.run.facts.suites for side in sides):
            suite_named(name).pair(sides, pairing)
        else:
            pairing.notes.append(f"Only one of the runs has the {name} suite.")
    if len({s.form for side in sides for s in side.run.facts.snapshots if s.name == side.model}) > 1:
        pairing.notes.append("One model was asked in chat form, and the other for completions.")
    return pairing


def compare_sides(baseline: Side, candidate: Side, shared: bool, gate: GateSettings) -> Comparison:
    pairing = pair_up(baseline, candidate)
    differences, runs = "; ".join(pairing.differences), f"Runs {baseline.run.id} and {candidate.run.id}"
    if not pairing.suites:
        raise InputError(f"{runs} have nothing to compare: {differences or ' '.join(pairing.notes).rstrip('.')}.")
    if differences and not shared:
        raise InputError(f"{runs} were not asked the same: {differences}. Give --shared to compare what they share.")
    caveats = [f"Only what the runs share is compared: {differences}."] if differences else []
    notes = [f"{candidate.model} (run {candidate.run.id}) against {baseline.model} (run {baseline.run.id}).", *caveats]
    notes += [
        f"Run {run.id} lacks {missing} answer(s); an item counts only where both runs have a result."
        for run in (baseline.run, candidate.run)
        if (missing := run.facts.missing)
    ]
    if any(0 < smaller_bloc(items) < FEWEST_ITEMS for items in pairing.suites.values()):
        notes.append(f"No regional gap is tested: the North or the South has fewer than {FEWEST_ITEMS} items.")
    return Comparison(judge_changes(pairing.suites, gate), pairing.flipped, notes + pairing.notes, caveats)


def compare(
    baseline: str | Path | Run,
    candidate: str | Path | Run,
    *,
    shared: bool = False,
    models: tuple[str, str] | None = None,
    gate: GateSettings | None = None,
) -> Comparison:
    """Test a candidate run against a baseline on the same items. Each is an id, a folder or a loaded run.

    Runs whose data or prompts differ are refused unless `shared` is set. `models` picks one from each run.
    """
    runs = [load_finished_run(run.folder if isinstance(run, Run) else run) for run in (baseline, candidate)]
    old, new = map(side_of, runs, models or (None, None))
    return compare_sides(old, new, shared, gate or GateSettings())
