"""`verascope claims` on a loopback feed of 200 MB and 100,000 reviews, against a tenth of it. All are kept."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

from common import peak_megabytes, timed
from feeds import Feeds, feed, review

from verascope.cli.main import main

WORDS = "ferry council harbour bridge mayor has closed sold every the in a of for after school tax river new".split()


def made_up_feed(size: int) -> bytes:
    rng = random.Random(0)
    seen = {
        "@type": "Claim",
        "appearance": [{"@type": "CreativeWork", "url": "https://posts.example/" + "x" * 110}] * 9,
    }
    return feed([review(f"{' '.join(rng.choices(WORDS, k=20))} {n}", itemReviewed=seen)] for n in range(size))


if len(sys.argv) > 1:
    seconds, code = timed(lambda: main(["claims", sys.argv[1], "--out", f"{os.environ['VERASCOPE_HOME']}/claims.csv"]))
    rows = len(Path(os.environ["VERASCOPE_HOME"], "claims.csv").read_bytes().splitlines()) - 1
    print(json.dumps([seconds, peak_megabytes(), rows]))
else:
    server, times = Feeds(), []
    for size in (10_000, 100_000):
        server.content = made_up_feed(size)
        output = subprocess.check_output([sys.executable, __file__, server.feed_url])
        seconds, megabytes, rows = json.loads(output.splitlines()[-1])
        print(f"{len(server.content) / 1e6:.0f} MB, {rows:,} claims kept: {seconds:.1f} s, peak {megabytes:.0f} MB")
        times.append(seconds)
    print(f"ten times the reviews take {times[1] / times[0]:.1f} times as long")
