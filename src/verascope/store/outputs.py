"""Writing in a user's folder: only our own earlier outputs are replaced, and never an input."""

import os
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from verascope.schemas.errors import InputError
from verascope.store.paths import writable_folder
from verascope.store.recognition import Recogniser, is_ours, is_page, is_usual_output


def inputs_of(settings: object) -> Iterator[Path]:
    """Every path in the settings but `out`."""
    if isinstance(settings, Path):
        yield settings
    elif isinstance(settings, BaseModel):
        yield from inputs_of([value for name, value in settings if name != "out"])
    elif isinstance(settings, list | tuple):
        for value in settings:
            yield from inputs_of(value)


def _is_among(path: Path, inputs: Collection[Path]) -> bool:
    return path.exists() and any(given.exists() and path.samefile(given) for given in inputs)


def check_outputs(
    folder: Path, names: Iterable[str], inputs: Iterable[Path] = (), recognise: Recogniser = is_usual_output
) -> Path:
    """Call before the work. Returns the folder, made if need be."""
    inputs = list(inputs)
    taken = [folder / name for name in sorted(set(names)) if os.path.lexists(folder / name)]
    for path in taken:
        if _is_among(path, inputs):
            raise InputError(f"{path} is an input, and an output would replace it. Write somewhere else.")
    if foreign := [str(path) for path in taken if not is_ours(path, recognise)]:
        raise InputError(
            f"{', '.join(foreign)}: an output would replace this, and it is not an earlier output of Verascope. "
            "Move it, or write somewhere else."
        )
    return writable_folder(folder)


def check_history(page: Path) -> None:
    check_outputs(page.parent, [page.name], recognise=partial(is_page, "history"))


def remove_outputs(folder: Path, names: Iterable[str], inputs: Iterable[Path] = ()) -> None:
    """Those that are ours, and are no input."""
    inputs = list(inputs)
    for path in (folder / Path(name).name for name in names):
        if is_ours(path) and not _is_among(path, inputs):
            path.unlink()
