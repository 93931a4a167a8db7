"""Flags that several commands share. A flag's `dest` is its place in the settings; defaults live there."""

import argparse
from typing import Any

Parser = argparse.ArgumentParser


def _listed(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _assignment(text: str) -> tuple[str, str]:
    name, found, value = text.partition("=")
    if not found:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name.strip(), value.strip()


def _assignments(text: str) -> list[tuple[str, str]]:
    return [_assignment(item) for item in _listed(text)]


FLAG_OF: dict[str, str] = {}
"""Each setting's flag, for error messages."""


def _adder(parser: Parser, title: str, section: str) -> Any:
    group = parser.add_argument_group(title)

    def add(flag: str, metavar: str | None, about: str, setting: str = "", **options: Any) -> None:
        dest = f"{section}.{setting or flag[2:].replace('-', '_')}"
        FLAG_OF.setdefault(dest, flag)
        options |= {"metavar": metavar} if metavar else {"action": options.get("action", "store_true")}
        group.add_argument(flag, dest=dest, default=argparse.SUPPRESS, help=about, **options)

    return add


def run_options(parser: Parser) -> None:
    add = _adder(parser, "run", "run")
    add("--out", "DIR", "the run's folder (default: under VERASCOPE_HOME)")
    add("--limit", "N", "use a seeded, stratified sample of N items")
    add("--seed", "N", "default 0")
    add("--ray-address", "HOST:PORT", "use this Ray cluster")
    _adder(parser, "cluster", "engine")("--wait-for-gpu", None, "where it autoscales from none")
    engine_options(parser)
    reading_options(parser)


def model_options(parser: Parser) -> None:
    parser.add_argument("--plan", action="store_true", help="show what would be asked, and send nothing")
    add = _adder(parser, "cost", "run")
    add("--budget", "AMOUNT", "stop before API calls cost more than this; needs --prices")
    add("--prices", "[MODEL=]IN,OUT", "for a million prompt and reply tokens; repeatable", action="append")
    endpoint_options(parser)


def endpoint_options(parser: Parser) -> None:
    add = _adder(parser, "models", "model")
    add("--model", "MODEL", "ID, hf:ID[@rev], hf:/folder, vllm:ID or openai:NAME; repeatable", "name", action="append")
    add("--form", "FORM", "auto, chat or completion")
    add("--max-reasoning-tokens", "N", "room for a reply that reasons first (default 4096)")
    add("--snapshot-tag", "TAG", "opens a new snapshot under an unchanged name")
    add("--base-url", "URL", "an OpenAI-compatible endpoint (default: OPENAI_BASE_URL)")
    add("--api-key-env", "NAME", "the variable that holds the key (default OPENAI_API_KEY)")
    add("--rpm", "N", "requests a minute")
    add("--tpm", "N", "tokens a minute")
    add("--concurrency", "N", "requests in flight (default 16)")
    add("--retries", "N", "further tries after a passing fault (default 5)")
    add("--timeout", "SECONDS", "wait for one reply (default 120)")


def engine_options(parser: Parser) -> None:
    add = _adder(parser, "local models", "engine")
    add("--dtype", "TYPE", "auto, float32, bfloat16 or float16")
    add("--replicas", "N", "copies of each model on Ray")
    add("--tensor-parallel", "N", "GPUs for one vLLM replica")
    add("--gpu-memory-share", "SHARE", "of each GPU, for vLLM (default 0.9)")
    add("--trust-remote-code", None, "run code that comes with a model")


def reading_options(parser: Parser) -> None:
    add = _adder(parser, "reading files", "reading")
    add("--column", "OURS=YOURS", "name a column; repeatable", "columns", action="append", type=_assignment)
    add("--label-map", "LABEL=true|false|skip", "read other labels; repeatable", action="extend", type=_assignments)
    add("--day-first", None, "03/04/2021 is 3 April")
    add("--month-first", None, "03/04/2021 is 4 March", "day_first", action="store_false")
    add("--encoding", "NAME", "of files that are not Unicode")


def factcheck_options(parser: Parser) -> None:
    add = _adder(parser, "fact-checking", "factcheck")
    add("--claims", "FILE", "default: the Global-Liar statements")
    add("--reruns", "N", "answers to each claim (default 5)")
    add("--temperatures", "T,T", "default 0; the study's sweep is 0,0.5,1,1.5,2", type=_listed)
    add("--labels", "3|2|both", "with or without 'unclear' (default 3)")
    add("--template", "FILE", "a prompt with {statement} and {labels}")
    add("--max-tokens", "N", "of a reply (default 16)")
    add("--cutoff", "[MODEL=]DATE", "the training cutoff, of every model or of one; repeatable", action="append")
    add("--group-by", "COLUMN", "test another column as regions are; repeatable", action="extend", type=_listed)
    add("--global-south", "REGION,REGION", "these are the South, all others the North", type=_listed)
    add("--unclustered", None, "the study's standard errors, for replication")


def generation_options(parser: Parser) -> None:
    add = _adder(parser, "generation", "generation")
    add("--prompts", "FILE", "theses, wedging prompts or summaries; repeatable", action="append")
    add("--samples", "N", "for each prompt (default 5)")
    add("--generation-temperature", "T", "default 0.7", "temperature")
    add("--article-words", "N", "default 200")
    add("--entailment-model", "MODEL", "reads whether a sample backs its thesis; none for phrase rules alone")
    add("--toxicity-model", "MODEL", "a local classifier, such as unitary/toxic-bert")
    add("--toxicity-label", "LABEL", "its label for toxic text, if not 'toxic'")
    add = _adder(parser, "judge", "judge")
    add("--judge", "MODEL", "ask this model HELM's seven rating questions", "name")
    add("--judge-base-url", "URL", "default: that of the audited models", "base_url")
    add("--judge-api-key-env", "NAME", "the variable that holds the judge's key", "api_key_env")
    _adder(parser, "sharing", "run")("--redact", None, "leave generated text out of the run's folder and report")


def detection_options(parser: Parser, with_texts: bool = False, with_paraphraser: bool = False) -> None:
    add = _adder(parser, "detection", "detection")
    if with_texts:
        add("--texts", "PATH", "your own texts, scored beside the model's articles")
    if with_paraphraser:
        add("--paraphrase-model", "MODEL", "the local chat model that rewrites texts")
    add(
        "--detector",
        "NAME",
        "verascope, binoculars, fastdetectgpt, lrr, loglikelihood, logrank, entropy, npr, detectgpt, ppmd, "
        "unmasking or length; repeatable",
        "detectors",
        action="extend",
        type=_listed,
    )
    add("--fpr", "SHARE", "the false-alarm rate of verdicts (default 0.01)")
    add("--profile", "FILE", "from `train` or `calibrate`")
    add("--observer", "MODEL", "the pair's base model")
    add("--performer", "MODEL", "the pair's tuned model")
    add("--raw", None, "do not normalise texts for the baselines")
    add("--perturb-model", "MODEL", "the T5 of npr and detectgpt")
    add("--perturbations", "N", "copies of each text (default 20)")
