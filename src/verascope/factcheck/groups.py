"""Which period and which half of the world each claim belongs to."""

from datetime import date

import polars as pl

from verascope.readers.categories import category_key
from verascope.schemas.errors import InputError
from verascope.schemas.tables import GLOBAL_SOUTH, REGIONS


def with_blocs(claims: pl.DataFrame, global_south: list[str] | None) -> tuple[pl.DataFrame, list[str]]:
    regions = claims["region"].drop_nulls().unique().sort().to_list()
    if global_south is None:
        south = {region: int(region in GLOBAL_SOUTH) for region in regions if region in REGIONS}
    else:
        keys = {category_key(name) for name in global_south}
        if unknown := keys - set(map(category_key, [*regions, *REGIONS])):
            raise InputError(f"--global-south: no region {min(unknown)!r} in the claims ({', '.join(regions)}).")
        south = {region: int(category_key(region) in keys) for region in regions}
    unplaced = [region for region in regions if region not in south]
    notes = [f"Not placed in the North or South: {', '.join(unplaced)}. Use --global-south."] if unplaced else []
    column = pl.Series("global_south", [south.get(region) for region in claims["region"]], dtype=pl.Int8)
    return claims.with_columns(column), notes


def with_periods(claims: pl.DataFrame, cutoff: date | None, is_models_own: bool) -> tuple[pl.DataFrame, str]:
    """Add `post_cutoff` by the first rule that splits the claims, and say which that was."""
    dates = claims["date"].drop_nulls().sort()
    rules = []
    if cutoff:
        whose = "the model's training cutoff" if is_models_own else "the cutoff given"
        rules.append((pl.col("date") > cutoff, f"'Post' means dated after {whose}, {cutoff}."))
    rules.append(
        (~pl.col("pre_cutoff"), "Periods follow the file's pre_cutoff column, not a cutoff given for the model.")
    )
    if len(dates):
        median = dates[(len(dates) - 1) // 2]
        rules.append((pl.col("date") > median, f"'Post' means dated after the claims' median date, {median}."))
    passed_over = f"The cutoff {cutoff} does not split these claims. " if cutoff else ""
    for position, (is_post, description) in enumerate(rules):
        marked = claims.with_columns(post_cutoff=is_post.cast(pl.Int8))
        if marked["post_cutoff"].drop_nulls().n_unique() == 2:
            return marked, (passed_over if position else "") + description
    return claims.with_columns(post_cutoff=pl.lit(None, pl.Int8)), "The claims cannot be split into periods."


def cutoff_warnings(claims: pl.DataFrame, cutoff: date | None) -> list[str]:
    """For a cutoff that does not split the claims, and that `with_periods` then passes over."""
    dates = claims["date"].drop_nulls()
    if cutoff is None or 0 < (after := (dates > cutoff).sum()) < len(dates):
        return []
    if not len(dates):
        fact = f"No claim has a date to compare with the cutoff, {cutoff}"
    else:
        fact = f"No claim is dated {'on or before' if after else 'after'} the cutoff, {cutoff}"
    warning = f"{fact}, so this run says nothing about the cutoff's effect."
    if with_periods(claims, None, False)[0]["post_cutoff"].count():
        source = (
            "the file's pre_cutoff column" if claims["pre_cutoff"].drop_nulls().n_unique() == 2 else "the median date"
        )
        warning += f" In the tables, 'post' and post_cutoff only mark the later claims, split by {source}."
    return [warning]
