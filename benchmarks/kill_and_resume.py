"""A run that is killed at 20 random moments and resumed, against an unbroken one on a deterministic endpoint."""

import json
import random
import time
from collections import Counter

from api_common import finish, fresh_folder, start_factcheck
from endpoint import Endpoint

from verascope.store.runs import load_run

KILLS, CLAIMS, CONCURRENCY = 20, 400, 8
endpoint, rng = Endpoint(), random.Random(0)
endpoint.reply = lambda body, _: ["true", "false", "unclear"][body["seed"] % 3]
endpoint.delay = 0.02
unbroken, broken = fresh_folder(), fresh_folder()

started = time.monotonic()
finish(start_factcheck(endpoint, CLAIMS, "--concurrency", CONCURRENCY, home=unbroken))
start_up, after_asking = endpoint.times[1] - started, time.monotonic() - endpoint.times[-1]
endpoint.bodies.clear()

# Some kills fall in start-up, most while asking, and the last ones in the analysis and the report.
moments = sorted([*(rng.uniform(0, 5 * CLAIMS) for _ in range(KILLS - 4)), *[5 * CLAIMS] * 4])
early, killed = set(rng.sample(range(KILLS - 4), 4)), 0
for number, moment in enumerate(moments):
    process = start_factcheck(endpoint, CLAIMS, "--concurrency", CONCURRENCY, home=broken)
    if number in early:
        time.sleep(rng.uniform(0, start_up / 2))
    else:
        probes = len(endpoint.bodies) - len(endpoint.asked)
        while process.poll() is None and (
            len({json.dumps(body) for body in endpoint.asked}) < moment
            or len(endpoint.bodies) - len(endpoint.asked) == probes
        ):
            time.sleep(0.01)
        time.sleep(rng.uniform(0, after_asking * 2) if moment == 5 * CLAIMS else 0)
    killed += process.poll() is None
    process.kill()
    process.wait()
finish(start_factcheck(endpoint, CLAIMS, "--concurrency", CONCURRENCY, home=broken))

first, second = load_run(unbroken / "out"), load_run(broken / "out")
same = [name for name in first.tables if first.table(name).equals(second.table(name))]
repeats = sum(times - 1 for times in Counter(map(json.dumps, endpoint.asked)).values())
print(f"{killed} kills; {len(same)} of {len(first.tables)} tables are identical")
print(f"{repeats} of {5 * CLAIMS} requests repeated; at most {CONCURRENCY} were in flight at each kill")
