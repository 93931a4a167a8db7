"""Starting a vLLM engine, privately."""

import os
from typing import Any

from verascope.backends.model_files import local_folder
from verascope.schemas.errors import InputError
from verascope.schemas.records import Snapshot
from verascope.schemas.settings import EngineSettings


def import_vllm() -> Any:
    os.environ.update(VLLM_NO_USAGE_STATS="1", DO_NOT_TRACK="1")
    # A replica never spans machines, so its processes talk over loopback.
    for name, value in {
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "VLLM_LOGGING_LEVEL": "ERROR",
        "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
    }.items():
        os.environ.setdefault(name, value)
    try:
        import vllm
    except ModuleNotFoundError:
        raise InputError('vLLM is not installed: run pip install ".[vllm]", or use hf:NAME.') from None
    return vllm


def start_engine(snapshot: Snapshot, engine: EngineSettings, models_on_device: int = 1, **options: Any) -> Any:
    if engine.tensor_parallel > 1:
        # Ray has already given this actor its GPUs; vLLM must not ask Ray for more.
        options["distributed_executor_backend"] = "mp"
    return import_vllm().LLM(
        model=str(local_folder(snapshot)),
        dtype=snapshot.dtype,
        trust_remote_code=engine.trust_remote_code,
        tensor_parallel_size=engine.tensor_parallel,
        gpu_memory_utilization=engine.gpu_memory_share / models_on_device,
        # A model's own suggested top-p or penalty would silently change every sample.
        generation_config="vllm",
        enforce_eager=not import_vllm().platforms.current_platform.is_cuda(),
        **options,
    )


def stop_engine(llm: Any) -> None:
    """End the engine's processes, which hold the device's memory."""
    llm.llm_engine.engine_core.shutdown()
