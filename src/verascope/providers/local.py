"""Models that run here or on the user's cluster, under transformers or vLLM."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from verascope.collect.generating import PoolExecutor, generator_recipe
from verascope.collect.local_models import resolve_local
from verascope.collect.providers import Context, Discovery, Provider, Turn
from verascope.collect.responses import Executor
from verascope.providers.checkpoints import checkpoints_in
from verascope.schemas.errors import VerascopeError
from verascope.schemas.plugins import split_name
from verascope.schemas.records import Snapshot
from verascope.schemas.settings import ModelSettings


class Local(Provider):
    is_hosted = False
    takes = ("system_prompt", "reasoning_effort", "top_p", "extra_body")

    def resolve(self, model: ModelSettings, context: Context) -> Snapshot:
        return resolve_local(context.store, model, context.session.settings.engine, context.session.local.hardware)

    @contextmanager
    def executor(self, model: ModelSettings, snapshot: Snapshot, context: Context) -> Iterator[Executor]:
        local = context.session.local
        with local.pool(generator_recipe(model, snapshot, context.session.settings.engine, model.manner)) as pool:
            yield PoolExecutor(pool, on_gpu=local.hardware.gpus > 0)

    def turn(self, model: ModelSettings, snapshot: Snapshot, context: Context) -> Turn:
        return Turn(snapshot.source, None)

    def discover(self, entry: ModelSettings, settle_seconds: float, context: Context) -> Discovery:
        prefix, location = split_name(entry.name)
        if (folder := Path(location).expanduser()).is_dir():
            return Discovery(*checkpoints_in(prefix, folder, settle_seconds))
        return Discovery([entry.name])

    def examine(self, model: ModelSettings, context: Context) -> str:
        snapshot = self.resolve(model, context)
        if snapshot.backend == "vllm" and not find_spec("vllm"):
            raise VerascopeError("vLLM is not installed here. Install the vllm extra, or name the model as hf:ID.")
        return f"snapshot {snapshot.id}, {snapshot.form} form, {snapshot.backend}, {snapshot.dtype}"
