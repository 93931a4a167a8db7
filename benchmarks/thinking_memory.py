"""The driver's peak memory for a model that reasons at length, beside one that answers at once."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from common import peak_megabytes
from helpers import made_up_claims, run_without_prefect


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--claims", type=int, default=600)
    parser.add_argument("--tokens", type=int, default=1000, help="of reasoning in each reply")
    parser.add_argument("--run", type=Path, help="fact-check with this model, then print the peak memory in MB")
    given = parser.parse_args()
    if given.run:
        settings = {
            "claims": made_up_claims(given.run / "claims.jsonl", given.claims),
            "temperatures": [0],
            "reruns": 5,
        }
        run = run_without_prefect(["factcheck"], models=[f"hf:{given.run}"], factcheck=settings)
        peak = round(peak_megabytes())
        assert run.table("factcheck_responses")["verdict"].to_list() == ["false"] * 5 * given.claims
        print(peak)
        return
    from tiny_models import CUE, TURNS, save_scripted

    peaks = []
    with tempfile.TemporaryDirectory() as name:
        for thought in ([], ["<think>", *(f" w{n:03}" for n in range(given.tokens)), "</think>"]):
            template = TURNS + CUE + "{#<think>#}" * bool(thought)
            model = save_scripted(
                Path(name, str(len(thought))), ["<|assistant|>", *thought, "false", "<eos>"], template
            )
            peaks.append(int(subprocess.check_output([sys.executable, __file__, *sys.argv[1:], "--run", model])))
    print(f"plain {peaks[0]} MB, thinking for {given.tokens} tokens {peaks[1]} MB: {peaks[1] / peaks[0]:.2f} times")


if __name__ == "__main__":
    main()
