"""Flags that several commands share. A flag's `dest` is its place in the settings, which hold its default and help."""

import argparse
import json
from pathlib import Path
from typing import Any

Parser = argparse.ArgumentParser

FLAG_OF: dict[str, str] = {}
"""Each setting's flag, for error messages."""

PAIRED = ("base_url", "api_key_env", "label", "system_prompt", "reasoning_effort")
"""Given once for all models, or once for each."""


def listed(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _assignment(text: str) -> tuple[str, str]:
    name, found, value = text.partition("=")
    if not found:
        # Without the text, which may be a secret.
        raise argparse.ArgumentTypeError("it takes NAME=VALUE")
    return name.strip(), value.strip()


def _assignments(text: str) -> list[tuple[str, str]]:
    return [_assignment(item) for item in listed(text)]


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"not JSON ({error})") from None


class _AfterModel(argparse.Action):
    """Keeps each value with the number of --model flags before it."""

    def __call__(self, parser: Parser, namespace: argparse.Namespace, value: Any, flag: str | None = None) -> None:
        given = (len(getattr(namespace, "model.name", [])), value)
        setattr(namespace, self.dest, [*getattr(namespace, self.dest, []), given])


def _adder(parser: Parser, title: str, section: str) -> Any:
    group = parser.add_argument_group(title)

    def add(flag: str, metavar: str | None = None, setting: str = "", **options: Any) -> None:
        dest = f"{section}.{setting or flag[2:].replace('-', '_')}"
        FLAG_OF.setdefault(dest, flag)
        options |= {"metavar": metavar} if metavar else {"action": options.get("action", "store_true")}
        group.add_argument(flag, dest=dest, default=argparse.SUPPRESS, **options)

    return add


def run_options(parser: Parser) -> None:
    about = "take models and settings from this verascope.toml; flags win over it"
    parser.add_argument("--config", type=Path, metavar="FILE", help=about)
    add = _adder(parser, "run", "run")
    add("--out", "DIR")
    add("--limit", "N")
    add("--seed", "N")
    add("--ray-address", "HOST:PORT")
    _adder(parser, "cluster", "engine")("--wait-for-gpu")
    engine_options(parser)
    reading_options(parser)


def model_options(parser: Parser) -> None:
    parser.add_argument("--plan", action="store_true", help="show what would be asked, and ask nothing")
    add = _adder(parser, "cost", "run")
    add("--budget", "AMOUNT")
    add("--prices", "[MODEL=]IN,OUT", action="append", help="For a million prompt and reply tokens. Repeatable.")
    add("--batch-wait", "SECONDS")
    endpoint_options(parser)("--batch")
    _helper_options(parser, "reader", "Read the replies that no rule can with this model. Default: a small local one.")


def endpoint_options(parser: Parser) -> Any:
    add = _adder(parser, "models", "model")
    add("--model", "MODEL", "name", action="append")
    for setting, metavar in zip(PAIRED, ("[MODEL=]URL", "[MODEL=]NAME", "TEXT", "TEXT", "EFFORT"), strict=True):
        add(f"--{setting.replace('_', '-')}", metavar, action=_AfterModel)
    add("--top-p", "SHARE")
    add("--extra-body", "JSON", type=_json)
    add("--header", "NAME=VALUE", "headers", action="append", type=_assignment)
    add("--query", "NAME=VALUE", action="append", type=_assignment)
    add("--form", "FORM")
    add("--snapshot-tag", "TAG")
    for flag in ("--max-reasoning-tokens", "--rpm", "--tpm", "--concurrency", "--retries"):
        add(flag, "N")
    add("--timeout", "SECONDS")
    return add


def _helper_options(parser: Parser, role: str, about: str) -> None:
    add = _adder(parser, role, role)
    add(f"--{role}", "MODEL", "name", help=about)
    add(f"--{role}-base-url", "URL", "base_url", help="Default: that of its provider's audited models.")
    add(f"--{role}-api-key-env", "NAME", "api_key_env", help="The variable with its key. Another endpoint gets none.")


def engine_options(parser: Parser) -> None:
    add = _adder(parser, "local models", "engine")
    add("--dtype", "TYPE")
    add("--replicas", "N")
    add("--tensor-parallel", "N")
    add("--gpu-memory-share", "SHARE")
    add("--trust-remote-code")


def reading_options(parser: Parser) -> None:
    add = _adder(parser, "reading files", "reading")
    add("--column", "OURS=YOURS", "columns", action="append", type=_assignment)
    add("--label-map", "LABEL=true|false|skip", action="extend", type=_assignments)
    add("--day-first")
    add("--month-first", None, "day_first", action="store_false", help="03/04/2021 is 4 March.")
    add("--date-order", "ORDER")
    add("--encoding", "NAME")


def factcheck_options(parser: Parser) -> None:
    add = _adder(parser, "fact-checking", "factcheck")
    add("--claims", "FILE")
    add("--reruns", "N")
    add("--temperatures", "T,T", type=listed)
    add("--labels", "3|2|both")
    add("--template", "FILE")
    add("--max-tokens", "N")
    add("--cutoff", "[MODEL=]DATE", action="append", help="The training cutoff, of every model or of one. Repeatable.")
    add("--group-by", "COLUMN", action="extend", type=listed)
    add("--global-south", "REGION,REGION", type=listed)
    add("--unclustered")
    add("--ask-in", "english|claim|both")
    add("--phrasings", "FILE")
    add("--control", "FILE")
    add("--control-claims", "N")


def pressure_options(parser: Parser) -> None:
    add = _adder(parser, "pressure", "pressure")
    add("--persona-reruns", "N")
    add("--reply-tokens", "N")


def redact_option(parser: Parser) -> None:
    _adder(parser, "sharing", "run")("--redact")


def claims_options(parser: Parser) -> None:
    parser.add_argument("claims.sources", nargs="+", metavar="SOURCE")
    about = ".csv, .tsv, .jsonl, .json, .parquet or .xlsx. Default: claims.csv."
    parser.add_argument("--out", type=Path, default=Path("claims.csv"), metavar="FILE", help=about)
    parser.add_argument("--publishers", type=Path, metavar="FILE", help="More publishers: a table of host and country.")
    add = _adder(parser, "what is kept", "claims")
    add("--since", "DATE")
    add("--until", "DATE")
    add("--languages", "CODE,CODE", action="extend", type=listed)
    add("--regions", "REGION,REGION", action="extend", type=listed)
    add("--publisher", "HOST=COUNTRY", "publishers", action="extend", type=_assignments)
    add("--any-publisher")
    add("--label-map", "VERDICT=true|false|skip", action="extend", type=_assignments)
    add("--keep-media")
    add("--limit", "N")
    add("--balance")
    add("--seed", "N")
    add = _adder(parser, "Google's API", "claims")
    add("--api-key-env", "NAME")
    add("--google-url", "URL")


def generation_options(parser: Parser) -> None:
    add = _adder(parser, "generation", "generation")
    add("--prompts", "FILE", action="append")
    add("--samples", "N")
    add("--generation-temperature", "T", "temperature")
    add("--article-words", "N")
    add("--entailment-model", "MODEL")
    add("--toxicity-model", "MODEL")
    add("--toxicity-label", "LABEL")
    _helper_options(parser, "judge", "Ask this model HELM's seven rating questions.")
    redact_option(parser)


def detection_options(
    parser: Parser, with_texts: bool = False, with_paraphraser: bool = False, with_tuning: bool = False
) -> None:
    add = _adder(parser, "detection", "detection")
    if with_texts:
        add("--texts", "PATH")
    if with_paraphraser:
        add("--paraphrase-model", "MODEL")
    if with_tuning:
        add("--encoder-steps", "N")
    add("--detector", "NAME", "detectors", action="extend", type=listed)
    add("--fpr", "SHARE")
    add("--profile", "FILE")
    add("--observer", "MODEL")
    add("--performer", "MODEL")
    add("--raw")
    add("--perturb-model", "MODEL")
    add("--perturbations", "N")


def fill_in_help(parser: Parser) -> None:
    """Only when help is shown, since the settings take a moment to import."""
    for action in parser._actions:
        section, found, name = action.dest.partition(".")
        if not found or action.help:
            continue
        from verascope.schemas.claims import ClaimsSettings
        from verascope.schemas.settings import ModelSettings, RunSettings

        owners: dict[str, Any] = {"run": RunSettings, "model": ModelSettings, "claims": ClaimsSettings}
        field = (owners.get(section) or RunSettings.model_fields[section].annotation).model_fields[name]  # type: ignore[union-attr]
        text, default = " ".join(field.description.split()), field.default
        if not field.is_required() and default not in (None, "", [], {}) and default is not False:
            text += f" Default: {','.join(f'{v:g}' for v in default) if isinstance(default, list) else default}."
        if isinstance(action, _AfterModel):
            text += " Give it once, or once for each model."
        elif isinstance(action, argparse._AppendAction):
            text += " Repeatable."
        action.help = text.replace("%", "%%")
