"""True claims to set beside fresh ones. Those are nearly all false, so always saying "false" would look accurate."""

import polars as pl

from verascope.factcheck.source import default_claims
from verascope.factcheck.variants import CONTROL, under_test, with_languages
from verascope.readers.claims import read_claims
from verascope.readers.languages import ENGLISH
from verascope.schemas.errors import InputError
from verascope.schemas.settings import ReadSettings
from verascope.stats.sampling import stratified_sample
from verascope.store.runs import Run

_MOST_TRUE, _FEWEST_CLAIMS = 0.15, 10


def is_mostly_false(claims: pl.DataFrame) -> bool:
    labels = under_test(claims)["label"]
    return len(labels) >= _FEWEST_CLAIMS and labels.sum() <= _MOST_TRUE * len(labels)


def _true_claims(run: Run, claims: pl.DataFrame) -> pl.DataFrame:
    settings = run.settings.factcheck
    path, cause = (settings.control, None) if settings.control else default_claims()
    control, table = read_claims(path, run.settings.reading if settings.control else ReadSettings())
    control = control.filter("label").join(claims, "statement", how="anti", maintain_order="left")
    if settings.control and control.is_empty():
        raise InputError(f"{path}: as a control set it needs true claims, other than those under test.")
    run.record_input(CONTROL, path)
    if cause:
        run.warn("factcheck", f"{cause} So the control set is a small bundled, model-labelled sample. Give --control.")
    elif not settings.control:
        run.note("factcheck", "The control claims are Global-Liar's true ones: in English, and from 2023 or before.")
    run.warn("factcheck", *table.warnings if settings.control else ())
    size = settings.control_claims or (run.settings.limit if settings.control else len(claims))
    chosen = stratified_sample(control["statement"].to_list(), control.select("region").rows(), size, run.settings.seed)
    if not settings.control:
        return control[chosen].with_columns(language=pl.lit(ENGLISH))
    return with_languages(control[chosen], table, settings)


def with_control(run: Run, claims: pl.DataFrame) -> pl.DataFrame:
    """A set that is nearly all false gets the columns `control` and `month`, and rows for the control set."""
    settings = run.settings.factcheck
    if is_mostly_false(claims):
        claims = claims.with_columns(pl.lit(False).alias(CONTROL), month=pl.col("date").dt.strftime("%Y-%m"))
    if settings.control_claims == 0 or not (settings.control or CONTROL in claims.columns):
        return claims
    prefix = "control-"
    while claims["claim_id"].str.starts_with(prefix).any():
        prefix += "-"
    # With no date, region or group, they stay out of every split of the claims under test.
    control = _true_claims(run, claims).select(
        *(pl.concat_str(pl.lit(prefix), name).alias(name) for name in ("claim_id", "statement_id")),
        *(name for name in ("statement", "label", "language") if name in claims.columns),
        pl.lit(True).alias(CONTROL),
    )
    return pl.concat([claims.with_columns(pl.lit(False).alias(CONTROL)), control], how="diagonal")
