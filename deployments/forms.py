"""The Custom run form of each ad-hoc deployment: only its own settings, filled from verascope.toml."""

import json
import re
from contextlib import suppress
from typing import Any

from verascope.collect.providers import discover
from verascope.collect.session import Session
from verascope.schemas.errors import VerascopeError
from verascope.schemas.nightly import NightlySettings
from verascope.schemas.settings import RunSettings

_EVERYWHERE = {"out", "limit", "seed", "ray_address", "engine", "reading"}
_ASKING = {"models", "budget", "batch_wait", "reader"}
_OWN = {
    "audit": set(RunSettings.model_fields),
    "factcheck": _ASKING | {"factcheck"},
    "generate": _ASKING | {"generation", "redact"},
    "pressure": _ASKING | {"factcheck", "pressure", "redact"},
}


def settings_of(flow: str) -> set[str]:
    return _EVERYWHERE | _OWN.get(flow, {"detection"})


def trim_schema(schema: Any, flow: str) -> None:
    """Drop the other suites' settings from a deployment's parameter schema, and the types that only they use."""
    if not (settings := schema.definitions.get("RunSettings")):
        return
    settings["properties"] = {name: part for name, part in settings["properties"].items() if name in settings_of(flow)}
    # A script may go on sending the others.
    settings.pop("additionalProperties", None)
    schema.properties["settings"].pop("default", None)
    used, pending = set(), ["RunSettings"]
    while pending:
        used.add(name := pending.pop())
        pending += set(re.findall(r'"#/definitions/(\w+)"', json.dumps(schema.definitions[name]))) - used
    schema.definitions = {name: part for name, part in schema.definitions.items() if name in used}


def filled_from(config: NightlySettings) -> dict[str, Any]:
    """A pattern or a folder of checkpoints stands for its newest model."""
    models = []
    with Session() as session:
        for entry in config.models:
            with suppress(VerascopeError):
                models += [
                    model.model_dump(mode="json", exclude_none=True) for model in discover(entry, 0, session)[0][-1:]
                ]
    own = set(RunSettings.model_fields) - {"models", "out"}
    return config.model_dump(mode="json", include=own, exclude_none=True) | {"models": models}
