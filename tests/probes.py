"""A backend for Ray's actors that reports where it runs."""

import os
import time
from pathlib import Path


class Whereabouts:
    def where(self, batch):
        import ray

        time.sleep(0.2)
        node = ray.get_runtime_context().get_node_id()
        return [(node, os.environ.get("CUDA_VISIBLE_DEVICES"), os.getpid(), os.environ["HOME"])]

    def cores(self, batch):
        time.sleep(0.2)
        return [(tuple(os.sched_getaffinity(0)), os.environ["OMP_NUM_THREADS"])]

    def die_once(self, batch):
        marker, number = batch
        if number == 2 and not Path(marker).exists():
            Path(marker).touch()
            os._exit(1)
        return [number]
