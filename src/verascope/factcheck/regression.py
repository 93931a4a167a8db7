"""The study's two regressions, and the same again adjusted for what else differs between claims."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from scipy.special import ndtr

from verascope.factcheck.statements import own_groups
from verascope.schemas.tables import REGRESSION
from verascope.stats.corrections import holm
from verascope.stats.intervals import Z
from verascope.stats.logistic import average_effect, fit_logistic

_ADJUSTMENTS = ["label", "log_length", "original_language"]
_NUMERIC = {"global_south", "post_cutoff", "label", "log_length"}
_REFERENCE_REGION = "Asia-Pacific"
_MOST_LEVELS = 100
_FEW_STATEMENTS = 50
# A gap this many standard errors wide is found 80% of the time by a two-sided test at 5%.
_DETECTABLE = Z + 0.8416


@dataclass
class Regressions:
    rows: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def table(self) -> pl.DataFrame:
        return pl.DataFrame(self.rows, schema=REGRESSION)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def shown(column: str) -> str:
    return column.removeprefix("group_")


def levels_of(cells: pl.DataFrame, column: str) -> list[Any]:
    """A factor's levels, the reference first."""
    if column == "model":
        return cells[column].unique(maintain_order=True).to_list()
    sizes = dict(cells[column].drop_nulls().value_counts().iter_rows())
    reference = min(sizes, key=lambda level: (level != _REFERENCE_REGION, -sizes[level], level), default=None)
    return sorted(sizes, key=lambda level: (level != reference, level))


def fit_regressions(main: pl.DataFrame, clustered: bool = True) -> Regressions:
    """`main` has a row for each model and statement, at one condition."""
    cells = main.filter(pl.col("replies") > 0).with_columns(log_length=pl.col("length").log())
    tested = ["region", "global_south", *(g for g in own_groups(cells) if shown(g) != "region")]
    found = Regressions()
    for adjustments in ([], _ADJUSTMENTS):
        for column in tested:
            others = [name for name in adjustments if name != shown(column)]
            fit_formula(cells, ["model", column, "post_cutoff", *others], clustered, found)
    if 0 < cells["statement_id"].n_unique() < _FEW_STATEMENTS:
        found.note(f"With fewer than {_FEW_STATEMENTS} statements, the regressions' intervals are too narrow.")
    return found


def _design(cells: pl.DataFrame, columns: list[str], found: Regressions) -> tuple[np.ndarray, list[tuple[str, str]]]:
    """The design matrix, and each of its terms with the column that it comes from."""
    vectors, terms = [np.ones(len(cells))], [("Intercept", "")]
    basis = [vectors[0] / math.sqrt(len(cells))]
    for column in columns:
        if column in _NUMERIC:
            candidates = [(column, cells[column])]
        elif len(levels := levels_of(cells, column)) > _MOST_LEVELS:
            found.note(f"The term {shown(column)} is dropped: it has more than {_MOST_LEVELS} values.")
            continue
        else:
            candidates = [(f"{shown(column)}[{level}]", cells[column] == level) for level in levels[1:]]
        for term, series in candidates:
            vector = series.cast(pl.Float64).to_numpy()
            residual = vector - sum(unit * (unit @ vector) for unit in basis)
            if (norm := np.linalg.norm(residual)) < 1e-6:
                found.note(f"The term {term} is dropped where the other terms already determine it.")
                continue
            vectors.append(vector)
            basis.append(residual / norm)
            terms.append((term, column))
    return np.column_stack(vectors), terms


def fit_formula(cells: pl.DataFrame, columns: list[str], clustered: bool, found: Regressions) -> None:
    formula = "correct ~ " + " + ".join(map(shown, columns))
    usable = []
    for column in columns:
        if (values := cells[column].drop_nulls().n_unique()) > 1:
            usable.append(column)
        else:
            reason = "it has only one value" if values else "the claims do not give it"
            found.note(f"The term {shown(column)} is dropped: {reason}.")
    if "original_language" in usable:
        cells = cells.with_columns(pl.col("original_language").fill_null("not given"))
    for column in usable:
        if lacking := cells.filter(pl.col(column).is_null())["claim_id"].n_unique():
            found.note(f"{lacking} claim(s) have no {shown(column)} and are left out of the fits that use it.")
    cells = cells.drop_nulls(usable) if usable else cells
    hits, trials = (cells[name].cast(pl.Float64).to_numpy() for name in ("right", "replies"))
    if hits.sum() in (0, trials.sum()):
        found.note("No regression is fitted where every answer is right, or every answer is wrong.")
        return
    x, terms = _design(cells, usable, found)
    items = cells["statement_id"].rank("dense").to_numpy().astype(np.int64) - 1
    if items.max() < len(terms):
        found.note(f"{formula} is not fitted: it has as many terms as there are statements.")
        return
    fit = fit_logistic(x, hits, trials, items, clustered)
    rows: list[dict[str, Any]] = []
    for at, (term, column) in enumerate(terms):
        coef, se = float(fit.coef[at]), math.sqrt(max(0, fit.covariances[at][at, at]))
        row = {"formula": formula, "term": term, "coef": coef, "odds_ratio": _exp(coef), "method": fit.method}
        row |= {"n": int(trials.sum()), "statements": int(items.max()) + 1}
        # Two models that answer alike on every statement leave no variation to test against.
        if se > 1e-7:
            row |= {"se": se, "p": 2 * ndtr(-abs(coef) / se), "low": _exp(coef - Z * se), "high": _exp(coef + Z * se)}
        if column not in ("", "log_length"):
            effect, error = average_effect(x, trials, fit, at, [i for i, t in enumerate(terms) if t[1] == column])
            row["points"] = 100 * effect
            if "se" in row:
                row["points_low"], row["points_high"] = 100 * (effect - Z * error), 100 * (effect + Z * error)
                row["smallest_gap"] = 100 * _DETECTABLE * error
        rows.append(row)
    for column in set(usable) - _NUMERIC:
        family = [row for row, term in zip(rows, terms, strict=True) if term[1] == column and "p" in row]
        for row, corrected in zip(family, holm([row["p"] for row in family]), strict=True):
            row["p_holm"] = corrected
    found.rows += rows


def _exp(logit: float) -> float:
    return math.exp(min(logit, 700))
