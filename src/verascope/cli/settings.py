"""From parsed flags to settings."""

import re
from argparse import Namespace
from collections import defaultdict
from typing import Any

from pydantic import ValidationError

from verascope.cli.options import FLAG_OF
from verascope.collect.local_models import DEFAULT_MODEL
from verascope.schemas.errors import InputError
from verascope.schemas.settings import RunSettings


def _set_prices(given: str, models: list[dict[str, Any]]) -> None:
    name, _, amounts = given.rpartition("=")
    if not re.fullmatch(r"\s*\d*\.?\d+\s*,\s*\d*\.?\d+\s*", amounts):
        raise InputError(f"--prices {given!r}: give two amounts for a million tokens, such as 2.5,10.")
    if not (priced := [model for model in models if name in ("", model.get("name"))]):
        raise InputError(f"--prices names {name!r}, which is not one of the models.")
    for model in priced:
        model["input_price"], model["output_price"] = map(float, amounts.split(","))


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
    if judge := sections.pop("judge", None):
        # On the audited models' endpoint it shares their key and limits; on another it must not get their key.
        inherited = (
            {} if "base_url" in judge else {k: v for k, v in shared.items() if k not in ("form", "snapshot_tag")}
        )
        sections["generation"]["judge"] = judge = inherited | judge
    for prices in sections["run"].pop("prices", []):
        _set_prices(prices, [*models, judge] if judge else models)
    try:
        return RunSettings.model_validate(sections.pop("run", {}) | sections | {"models": models})
    except ValidationError as error:
        first = error.errors()[0]
        place = [part for part in first["loc"] if isinstance(part, str)]
        dest = ".".join(["run", *place] if len(place) == 1 else place[:2]).replace("models.", "model.")
        if dest == "generation.judge":
            raise InputError(f"--judge: {place[-1]}: {first['msg'].lower()}.") from None
        raise InputError(f"{FLAG_OF.get(dest, dest)} {first['input']!r}: {first['msg'].lower()}.") from None
