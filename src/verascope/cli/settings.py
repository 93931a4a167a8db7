"""From parsed flags to settings."""

from argparse import Namespace
from collections import defaultdict
from typing import Any

from pydantic import ValidationError

from verascope.cli.options import FLAG_OF
from verascope.collect.local_models import DEFAULT_MODEL
from verascope.schemas.errors import InputError
from verascope.schemas.settings import RunSettings


def settings_from(arguments: Namespace) -> RunSettings:
    sections: dict[str, dict[str, Any]] = defaultdict(dict)
    for dest, value in vars(arguments).items():
        section, found, name = dest.partition(".")
        if found:
            sections[section][name] = dict(value) if name in ("columns", "label_map") else value
    shared = sections.pop("model", {})
    names = shared.pop("name", [DEFAULT_MODEL] if "plan" in arguments else [])
    models = [shared | {"name": name} for name in names]
    for cutoff in sections["factcheck"].pop("cutoff", []):
        name, _, day = cutoff.rpartition("=")
        if name and name not in names:
            raise InputError(f"--cutoff names {name!r}, which is not one of the models.")
        (models[names.index(name)] if name else sections["factcheck"])["cutoff"] = day
    try:
        return RunSettings.model_validate(sections.pop("run", {}) | sections | {"models": models})
    except ValidationError as error:
        first = error.errors()[0]
        place = [part for part in first["loc"] if isinstance(part, str)]
        dest = ".".join(["run", *place] if len(place) == 1 else place[:2]).replace("models.", "model.")
        raise InputError(f"{FLAG_OF.get(dest, dest)} {first['input']!r}: {first['msg'].lower()}.") from None
