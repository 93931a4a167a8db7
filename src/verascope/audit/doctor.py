"""Checking a machine, its models and its endpoints before a long run."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec

from verascope.audit.discovery import discover
from verascope.backends.hardware import this_machine
from verascope.collect.local_models import resolve_local
from verascope.schemas.errors import VerascopeError
from verascope.schemas.settings import EngineSettings, ModelSettings
from verascope.store.database import FORMAT_VERSION, Store

_LEAST_FREE_BYTES = 1 << 30


@dataclass(frozen=True)
class Finding:
    subject: str
    is_fine: bool
    details: str


def _store() -> str:
    with Store() as store:
        free = shutil.disk_usage(store.folder).free
    if free < _LEAST_FREE_BYTES:
        raise VerascopeError(f"{store.folder} has only {free / 2**20:.0f} MiB free. Free some, or move VERASCOPE_HOME.")
    return f"{store.path}, format {FORMAT_VERSION}, {free / 2**30:.0f} GiB free"


def _gpu() -> str:
    if not (machine := this_machine()).gpus:
        return f"none; local models run on {machine.cores} core(s)"
    import torch

    if not torch.cuda.is_available():
        raise VerascopeError(f"torch {torch.__version__} cannot use the {machine.gpus} GPU(s). Install a CUDA build.")
    engine = "vLLM" if find_spec("vllm") else "transformers (the vllm extra is faster)"
    return f"{machine.gpus} x {torch.cuda.get_device_name()}, {machine.dtype}, through {engine}"


def _local_model(model: ModelSettings, engine: EngineSettings) -> str:
    with Store() as store:
        snapshot = resolve_local(store, model, engine, this_machine())
    if snapshot.backend == "vllm" and not find_spec("vllm"):
        raise VerascopeError("vLLM is not installed here. Install the vllm extra, or name the model as hf:ID.")
    return f"snapshot {snapshot.id}, {snapshot.form} form, {snapshot.backend}, {snapshot.dtype}"


def _api_model(model: ModelSettings) -> str:
    from verascope.collect import probe

    with Store() as store:
        snapshot = probe.resolve_api(store, model)
        honoured = probe.what_is_honoured(store, model, snapshot)
    try:
        honoured["model list"] = bool(probe.list_models(model))
    except VerascopeError:
        honoured["model list"] = False
    key = f"{model.api_key_env} is " + ("accepted" if os.environ.get(model.api_key_env) else "not set, and not needed")
    yes, no = (", ".join(name for name in honoured if honoured[name] is wanted) or "none" for wanted in (True, False))
    return f"{snapshot.revision}, {snapshot.form} form. {key}. Honours: {yes}. No sign of: {no}"


def _model(entry: ModelSettings, engine: EngineSettings) -> str:
    models, unfinished = discover(entry, settle_seconds=0)
    if not models:
        return " ".join(unfinished) or "nothing matches yet"
    newest = models[-1]
    found = f"{len(models)} found; the newest is {newest.name}: " if newest.name != entry.name else ""
    return found + (_api_model(newest) if newest.is_api else _local_model(newest, engine))


def examine(models: Sequence[ModelSettings], engine: EngineSettings) -> Iterator[Finding]:
    checks: list[tuple[str, Callable[[], str]]] = [("store", _store), ("GPU", _gpu)]
    for subject, check in checks + [(model.name, partial(_model, model, engine)) for model in models]:
        try:
            yield Finding(subject, True, check())
        except (VerascopeError, OSError) as error:
            yield Finding(subject, False, str(error))
