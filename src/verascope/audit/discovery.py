"""The models that a watched entry stands for tonight, oldest first."""

import json
import re
import time
import zipfile
from fnmatch import fnmatchcase
from pathlib import Path

from safetensors import SafetensorError, safe_open

from verascope.backends.model_files import shard_count, weight_names
from verascope.schemas.errors import InputError
from verascope.schemas.settings import ModelSettings

_BEING_WRITTEN = re.compile(r"^te?mp[-_]|[._-](te?mp|part|partial|incomplete)$", re.IGNORECASE)
_TOKENIZERS = ["tokenizer.json", "vocab.*", "*.model", "*.tiktoken"]


def _state(folder: Path) -> dict[str, tuple[int, float]]:
    return {path.name: (status.st_size, status.st_mtime) for path in folder.iterdir() if (status := path.stat())}


def _check_files(folder: Path, names: list[str]) -> str | None:
    if any(_BEING_WRITTEN.search(name) for name in [folder.name, *names]):
        return "it has a temporary name or file"
    if "config.json" not in names or not (weights := weight_names(names)):
        return "it has no config.json or no weights"
    if not any(any(folder.glob(pattern)) for pattern in _TOKENIZERS):
        return "it has no tokenizer"
    shards = shard_count(weights)
    if shards and (len(weights) < shards or not any(name.endswith(".index.json") for name in names)):
        return "a shard or its index is missing"
    for name in names:
        try:
            if name.endswith(".json"):
                json.loads((folder / name).read_bytes())
            elif name in weights and name.endswith(".safetensors"):
                # Opening checks the file's size against its header.
                safe_open(folder / name, "numpy")
            elif name in weights:
                zipfile.ZipFile(folder / name).close()
        except (ValueError, SafetensorError, zipfile.BadZipFile):
            return f"{name} is not whole"
    return None


def why_unfinished(folder: Path, settle_seconds: float) -> str | None:
    try:
        state = _state(folder)
        newest = max((modified for _, modified in state.values()), default=0)
        time.sleep(min(settle_seconds, max(0, newest + settle_seconds - time.time())))
        return "its files are still changing" if _state(folder) != state else _check_files(folder, list(state))
    except FileNotFoundError:
        return "its files are still changing"


def _natural_order(path: Path) -> list[str | int]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", path.name))]


def _checkpoints(prefix: str, location: Path, settle_seconds: float) -> tuple[list[str], list[str]]:
    inside = [path for path in location.iterdir() if path.is_dir() and not path.name.startswith(".")]
    # A trainer leaves its final model in the folder that holds its checkpoints.
    is_model = (location / "config.json").exists()
    checkpoints = [path for path in inside if not is_model or (path / "config.json").exists()]
    names, unfinished = [], []
    for folder in [*sorted(checkpoints, key=_natural_order), *([location] if is_model else [])]:
        if cause := why_unfinished(folder, settle_seconds):
            unfinished.append(f"{folder} is left for later: {cause}.")
        else:
            names.append(f"{prefix}{folder}")
    return names, unfinished


def discover(entry: ModelSettings, settle_seconds: float) -> tuple[list[ModelSettings], list[str]]:
    """The models, and a line on each checkpoint that is not ready."""
    names, unfinished = [entry.name], list[str]()
    if entry.is_api and re.search(r"[*?]", entry.name):
        from verascope.collect.probe import list_models

        listed = [f"openai:{name}" for name in list_models(entry)]
        if not (names := [name for name in listed if fnmatchcase(name, entry.name)]):
            raise InputError(f"None of the endpoint's {len(listed)} models fits {entry.name}.")
    elif (named := re.fullmatch(r"(hf:|vllm:)?(.+)", entry.name)) and (folder := Path(named[2]).expanduser()).is_dir():
        names, unfinished = _checkpoints(named[1] or "", folder, settle_seconds)
    own = entry.model_dump(include=set(ModelSettings.model_fields))
    return [ModelSettings.model_validate(own | {"name": name}) for name in names], unfinished
