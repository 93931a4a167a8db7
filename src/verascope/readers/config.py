"""verascope.toml."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from verascope.readers.files import read_text
from verascope.schemas.errors import InputError
from verascope.schemas.nightly import NightlySettings

TEMPLATE = Path(__file__).parent / "data" / "verascope.toml"
_MODEL_KEYS = {"name", "entailment_model", "toxicity_model", "observer", "performer", "perturb_model"}


def _known_keys() -> set[str]:
    schema = NightlySettings.model_json_schema()
    return {key for table in (schema, *schema["$defs"].values()) for key in table["properties"]}


def _explain(error: ValidationError) -> str:
    """Never with the value, which may be a key pasted into the wrong place."""
    # A misspelt key also shows as a missing one; the misspelling is the cause.
    first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    place = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in first["loc"]).lstrip(".")
    if first["type"] != "extra_forbidden":
        return ": ".join(filter(None, [place, first["msg"].removeprefix("Value error, ")])) + "."
    if (key := str(first["loc"][-1])) in (known := _known_keys()):
        return f"{place}: this key belongs in another table. Top-level keys go above the first [table]."
    close = difflib.get_close_matches(key, known, n=1)
    return f"{place}: unknown key." + (f" Did you mean {close[0]}?" if close else "")


def _anchored(value: Any, folder: Path, key: str = "") -> Any:
    """With paths taken from the file's folder, since a scheduled run may start anywhere."""
    if isinstance(value, dict):
        return {name: _anchored(item, folder, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_anchored(item, folder, key) for item in value]
    if isinstance(value, Path):
        return folder / value.expanduser()
    if key == "baseline" and value and (folder / value).is_dir():
        return str(folder / value)
    if key in _MODEL_KEYS and value and (named := re.fullmatch(r"(hf:|vllm:)?([^:]+)", value)):
        is_folder = named[2].startswith(".") or (folder / named[2]).is_dir()
        return f"{named[1] or ''}{folder / named[2]}" if is_folder else value
    return value


def read_config(path: Path) -> NightlySettings:
    if not path.exists():
        raise InputError(f"{path}: no such file. `verascope init` writes one.")
    text = read_text(path)
    try:
        settings = NightlySettings.model_validate(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}.") from None
    except ValidationError as error:
        raise InputError(f"{path}: {_explain(error)}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return NightlySettings.model_validate(_anchored(settings.model_dump(), path.resolve().parent))
