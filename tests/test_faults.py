"""What goes wrong on real machines. Each time, stored answers stay and the same command goes on from them."""

import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from helpers import SAMPLE_CLAIMS, api_model, ask, resolve, wait_for

from verascope.cli.main import main
from verascope.schemas.errors import VerascopeError
from verascope.schemas.records import Request
from verascope.store.paths import write_text

REQUESTS = [Request(f"q{number}", "chat", 0, 16) for number in range(200)]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_leaves_no_process_and_repeats_only_the_requests_in_flight(endpoint, tmp_path, stop):
    endpoint.delay = 0.05
    arguments = ["factcheck", "--model", "openai:m", "--base-url", endpoint.url, "--claims", str(SAMPLE_CLAIMS)]
    arguments += ["--concurrency", "4", "--out", str(tmp_path / "out")]
    process = psutil.Popen([sys.executable, "-m", "verascope", *arguments], stderr=subprocess.PIPE, text=True)
    wait_for(lambda: len(endpoint.asked) >= 60)
    ours = process.children(recursive=True)
    process.send_signal(stop)
    _, errors = process.communicate(timeout=120)
    assert [p for p in psutil.wait_procs(ours, timeout=30)[1] if p.status() != "zombie"] == []
    assert not list((tmp_path / "out").iterdir())
    if stop == signal.SIGINT:
        assert process.returncode == 1 and "run the same command" in errors and "Traceback" not in errors

    endpoint.delay = 0
    assert main(arguments) == 0 and 240 <= len(endpoint.asked) <= 244


def test_a_full_disk_stops_the_asking_and_leaves_no_half_written_file(endpoint, store, tmp_path):
    snapshot = resolve(model := api_model(endpoint, concurrency=4))
    (folder := tmp_path / "out").mkdir()
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, before[1]))
    try:
        with pytest.raises(VerascopeError, match=r"store\.sqlite.*same command"):
            ask(model, snapshot, REQUESTS)
        with pytest.raises(OSError, match="too large"):
            write_text(folder / "report.html", "x" * 700_000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert 4 < len(endpoint.asked) < 100 and not list(folder.iterdir())
    ask(model, snapshot, REQUESTS)
    assert len(endpoint.asked) <= 204 and all(store.responses(snapshot.id, request) for request in REQUESTS)


def test_two_runs_on_one_store_pay_once_and_share_the_endpoints_limit(endpoint, store):
    snapshot, endpoint.delay = resolve(model := api_model(endpoint, concurrency=5)), 0.01
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda part: ask(model, snapshot, part), [REQUESTS[:150], REQUESTS[50:]]))
    assert len(endpoint.asked) == 200 and endpoint.most_in_flight <= 5
