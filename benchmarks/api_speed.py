"""Requests a second against a bare async SDK loop, and the pace under a server's rate limit."""

import subprocess
import sys
import time
from typing import Any

from api_common import finish, start_factcheck
from endpoint import Endpoint, error

REQUESTS, CONCURRENCY, LIMIT = 20_000, 16, 40

BARE_LOOP = f"""
import asyncio, sys, openai

async def main():
    client, numbers = openai.AsyncOpenAI(base_url=sys.argv[1], api_key="none"), iter(range({REQUESTS}))

    async def work():
        for number in numbers:
            messages = [{{"role": "user", "content": f"Claim {{number}}"}}]
            await client.chat.completions.create(model="m", messages=messages, temperature=0, max_completion_tokens=16)

    await asyncio.gather(*(work() for _ in range({CONCURRENCY})))

asyncio.run(main())
"""


def rate(times: list[float]) -> float:
    return (len(times) - 1) / (times[-1] - times[0])


def throughput() -> None:
    subprocess.run([sys.executable, "-c", BARE_LOOP, (bare := Endpoint()).url], check=True)
    started = time.monotonic()
    finish(start_factcheck(ours := Endpoint(), REQUESTS // 5, "--concurrency", CONCURRENCY))
    asked = ours.times[1:]
    print(
        f"bare loop {rate(bare.times):.0f} a second; Verascope {rate(asked):.0f}: {rate(asked) / rate(bare.times):.0%}"
    )
    print(f"  start-up {asked[0] - started:.1f} s; analysis and report {time.monotonic() - asked[-1]:.1f} s")


def under_a_limit(name: str, says_when: bool, *flags: object) -> None:
    """A bucket that holds one second's requests."""
    endpoint, accepted = Endpoint(), list[float]()
    tokens, filled = float(LIMIT), time.monotonic()

    def limit(_: Any) -> Any:
        nonlocal tokens, filled
        now = time.monotonic()
        tokens, filled = min(LIMIT, tokens + (now - filled) * LIMIT), now
        if tokens < 1:
            return error(429, "Slow down", {"retry-after": "1"} if says_when else None)
        tokens -= 1
        accepted.append(now)
        return None

    endpoint.intercept = limit
    finish(start_factcheck(endpoint, 480, *flags))
    # The first second's worth is the bucket's, not the rate's.
    reached, refused = rate(accepted[1 + LIMIT :]) / LIMIT, 1 - len(accepted) / len(endpoint.times)
    print(f"{name}: {reached:.1%} of the limit, {refused:.2%} refused, {len(accepted) - 1} answers of 2400")


throughput()
under_a_limit("not told, with Retry-After", True)
under_a_limit("not told, without", False)
under_a_limit("told", True, "--rpm", 60 * LIMIT)
