"""Generation alone and beside one busy process for each core, with our thread settings and with OpenMP's own."""

import argparse
import os
import subprocess
import sys
from contextlib import ExitStack
from statistics import median

from common import timed
from local_common import article_jobs, snapshot_of

from verascope.backends.hardware import usable_cores
from verascope.collect.generating import generator_recipe
from verascope.collect.local_models import DEFAULT_MODEL
from verascope.collect.pool import InProcessPool
from verascope.schemas.settings import EngineSettings, ModelSettings

WAYS = {"ours": {}, "OpenMP's default": {"GOMP_SPINCOUNT": "300000"}}


def work_on_request() -> None:
    recipe = generator_recipe(ModelSettings(name=DEFAULT_MODEL), snapshot_of(f"hf:{DEFAULT_MODEL}"), EngineSettings())
    pool, jobs = InProcessPool(recipe), article_jobs(8, 5, 16)
    for _ in sys.stdin:
        print(timed(lambda: list(pool.map("generate", [jobs])))[0], flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    if (given := parser.parse_args()).worker:
        return work_on_request()
    with ExitStack() as stack:
        command, pipes = [sys.executable, __file__, "--worker"], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        workers = {
            way: stack.enter_context(subprocess.Popen(command, env=os.environ | settings, bufsize=0, **pipes))
            for way, settings in WAYS.items()
        }

        def seconds(way: str, busy: int) -> float:
            hogs = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(busy)]
            try:
                workers[way].stdin.write(b"\n")
                return float(workers[way].stdout.readline())
            finally:
                for hog in hogs:
                    hog.kill()
                    hog.wait()

        for way in WAYS:
            seconds(way, 0)
        cases = [(way, busy) for busy in (0, len(usable_cores())) for way in WAYS]
        # Taking turns spreads any drift in the machine's speed over all of them.
        rounds = [{case: seconds(*case) for case in cases} for _ in range(given.rounds)]
    for way in WAYS:
        idle, busy = (median(found[way, count] for found in rounds) for count in (0, len(usable_cores())))
        print(f"{way}: {idle:.2f} s idle, {busy:.2f} s beside {len(usable_cores())} busy: {busy / idle:.2f} times")


if __name__ == "__main__":
    main()
