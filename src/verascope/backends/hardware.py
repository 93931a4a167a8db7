"""What a machine has, found without importing torch."""

import os
import subprocess
from dataclasses import dataclass
from functools import cache


@dataclass(frozen=True)
class Hardware:
    cores: int
    gpus: int = 0
    gpu_has_bfloat16: bool = False

    @property
    def dtype(self) -> str:
        # On a CPU, 16-bit products are slower or round coarsely enough for a batch to change a sample.
        if not self.gpus:
            return "float32"
        return "bfloat16" if self.gpu_has_bfloat16 else "float16"


def usable_cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


@cache
def this_machine() -> Hardware:
    try:
        query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
        listing = subprocess.run(query, capture_output=True, text=True, check=True, timeout=30).stdout
        capabilities = [float(line) for line in listing.split()]
    except (OSError, subprocess.SubprocessError, ValueError):
        capabilities = []
    gpus = len(capabilities)
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        gpus = min(gpus, sum(device.strip() not in ("", "-1") for device in visible.split(",")))
    return Hardware(len(usable_cores()), gpus, min(capabilities, default=0) >= 8)
