"""Three equally slow endpoints against one, through the command."""

import subprocess
import sys

from api_common import fresh_folder
from common import timed
from endpoint import Endpoint
from helpers import made_up_claims

CLAIMS, SECONDS_A_REPLY = 96, 1


def seconds_with(count: int) -> float:
    arguments = ["--claims", str(made_up_claims(fresh_folder() / "claims.jsonl", CLAIMS))]
    for number in range(count):
        (endpoint := Endpoint()).delay = SECONDS_A_REPLY
        arguments += ["--model", f"openai:m{number}", "--base-url", endpoint.url]
    command = [sys.executable, "-m", "verascope", "factcheck", *arguments]
    return timed(lambda: subprocess.run(command, check=True, capture_output=True))[0]


one, three = seconds_with(1), seconds_with(3)
print(f"one endpoint {one:.1f} s; three {three:.1f} s: {three / one:.2f} times")
