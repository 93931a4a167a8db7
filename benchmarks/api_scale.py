"""The whole command on 6,000 claims against 600: time, and peak memory over all its processes."""

import time
from contextlib import suppress

import psutil
from api_common import finish, start_factcheck
from endpoint import Endpoint


def measure(claims: int) -> tuple[float, float, float]:
    started, process = time.monotonic(), start_factcheck(Endpoint(), claims)
    own, peak, own_peak = psutil.Process(process.pid), 0, 0
    while process.poll() is None:
        with suppress(psutil.Error):
            sizes = [p.memory_info().rss for p in (own, *own.children(recursive=True))]
            peak, own_peak = max(peak, sum(sizes)), max(own_peak, sizes[0])
        time.sleep(0.05)
    finish(process)
    return time.monotonic() - started, peak / 2**20, own_peak / 2**20


small, large = measure(600), measure(6000)
for what, few, many in zip(("seconds", "MB in all", "MB in the driver"), small, large, strict=True):
    print(f"{what}: {few:.0f} for 600 claims, {many:.0f} for 6,000: {many / few:.2f} times")
