"""CSV files that a spreadsheet opens without running anything."""

from pathlib import Path

import polars as pl

from verascope.store.paths import replacing

_FORMULA_START = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^[+-]?\d+(\.\d+)?$"


def write_csv(path: Path, frame: pl.DataFrame, for_excel: bool = False) -> None:
    """Text that would be read as a formula gets a leading apostrophe; the Parquet tables keep it as it is."""
    guarded = [
        pl.when(pl.col(name).str.contains(_FORMULA_START) & ~pl.col(name).str.contains(_NUMBER))
        .then("'" + pl.col(name))
        .otherwise(pl.col(name))
        .alias(name)
        for name, dtype in frame.schema.items()
        if dtype == pl.String
    ]
    with replacing(path) as partial:
        frame.with_columns(guarded).write_csv(partial, include_bom=for_excel)
