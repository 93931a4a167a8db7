"""`verascope serve`: a real Prefect server, its schedule and its UI."""

import json
import re
import signal
import socket
import subprocess
import sys
import urllib.request

import psutil
import pytest
from helpers import cli, run_without_prefect, verdict_on, wait_for
from test_nightly import write_config

from verascope.schemas.settings import ModelSettings


def post(url, **body):
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})

    def answered():
        try:
            return urllib.request.urlopen(request, timeout=60)
        except urllib.error.HTTPError as error:
            # Prefect says 503 while its database is busy, and its own clients ask again.
            if error.code != 503:
                raise

    with wait_for(answered, seconds=30, every=0.5) as reply:
        return json.load(reply)


def test_a_scheduled_run_fires_shows_a_worse_snapshot_and_the_server_stops_cleanly(
    endpoint, tmp_path, browser, monkeypatch
):
    monkeypatch.delenv("PREFECT_HOME")
    endpoint.reply = lambda body, index: verdict_on(body, range(20 if body["model"] == "new" else 0))
    top = '[schedule]\ncron = "* * * * *"'
    config = write_config(tmp_path, endpoint, 'name = "openai:new"\nbaseline = "before"', top=top)
    old = ModelSettings(name="openai:old", base_url=endpoint.url)
    factcheck = {"claims": tmp_path / "claims.jsonl", "reruns": 1}
    run_without_prefect(["factcheck"], models=[old], factcheck=factcheck, out=tmp_path / "before")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "verascope", "serve", "--config", config, "--port", str(port)]
    server = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    try:
        assert url in server.stdout.readline()
        worse = {"state": {"name": {"any_": ["Worse"]}}}
        (run,) = wait_for(lambda: post(f"{url}/api/flow_runs/filter", flow_runs=worse), seconds=300, every=2)
        assert run["auto_scheduled"] and "accuracy 100.0 to 50.0" in run["state"]["message"]
        named = {"event": {"name": ["verascope.snapshot.worse"]}}
        (event,) = wait_for(lambda: post(f"{url}/api/events/filter", filter=named)["events"], every=1)
        assert event["payload"]["model"] == "openai:new"

        deployments = post(f"{url}/api/deployments/filter")
        forms = [d["parameter_openapi_schema"] for d in deployments if d["name"] == "ad-hoc"]
        assert len(forms) == 9 and sum("ModelSettings" in form.get("definitions", {}) for form in forms) == 4
        (form,) = (d for d in deployments if d["entrypoint"].endswith("factcheck"))
        offered = form["parameter_openapi_schema"]["definitions"]["RunSettings"]["properties"]
        assert "factcheck" in offered and not {"generation", "detection"} & set(offered)
        filled = form["parameters"]["settings"]
        assert (filled["models"][0]["name"], filled["factcheck"]["reruns"]) == ("openai:new", 1)
        start = f"{url}/api/deployments/{form['id']}/create_flow_run"
        for pasted in ({"api_key_env": "sk-pasted"}, {"headers": {"Authorization": "sk-pasted"}}):
            with pytest.raises(urllib.error.HTTPError, match="409"):
                post(start, parameters={"settings": filled | {"models": [filled["models"][0] | pasted]}})
        custom = post(start)["id"]

        assert cli("factcheck", "--config", config).returncode == 0
        done = {"state": {"type": {"any_": ["COMPLETED"]}}, "id": {"any_": [custom]}}
        wait_for(lambda: post(f"{url}/api/flow_runs/filter", flow_runs=done), every=1)
        everything = post(f"{url}/api/flow_runs/filter")
        assert [found["name"] for found in everything].count("collect openai:new") == 3
        assert "sk-pasted" not in json.dumps(everything)
        assert "Traceback" not in json.dumps(post(f"{url}/api/logs/filter", logs={"level": {"ge_": 30}}))

        artifacts = {
            a["key"]: a
            for a in post(f"{url}/api/artifacts/filter", sort="CREATED_DESC")
            if a["flow_run_id"] == run["id"] or a["key"] == "comparison"
        }
        assert '"After": "50.0"' in str(artifacts["comparison"]["data"])
        report, history = re.findall(r"\((http\S+)\)", artifacts["nightly"]["data"])
        page = browser.new_page()
        for address, words in ((report, "accuracy 100.0 to 50.0"), (history, "WORSE")):
            page.goto(address)
            assert words in page.inner_text("body")
        assert page.goto(history.replace("history.html", "store.sqlite")).status == 404
        page.route(lambda address: not address.startswith(url), lambda route: route.abort())
        page.goto(f"{url}/runs/flow-run/{run['id']}")
        page.get_by_text("Worse").first.wait_for(timeout=90_000)

        assert run["id"] in [found["id"] for found in post(f"{url}/api/flow_runs/filter", flow_runs=worse)]

        ours = [server, *server.children(recursive=True)]
        listening = [c for c in psutil.net_connections() if c.pid in {p.pid for p in ours} and c.status == "LISTEN"]
        assert {c.laddr.ip for c in listening} == {"127.0.0.1"}
    finally:
        server.send_signal(signal.SIGINT)
        _, errors = server.communicate(timeout=120)
    assert server.returncode == 0 and "Traceback" not in errors and "scheduled no run" not in errors
    assert [p for p in psutil.wait_procs(ours, timeout=20)[1] if p.status() != "zombie"] == []


def test_a_scheduler_that_makes_no_runs_is_reported(endpoint, tmp_path, monkeypatch):
    monkeypatch.delenv("PREFECT_HOME")
    monkeypatch.setenv("PREFECT_SERVER_SERVICES_SCHEDULER_ENABLED", "false")
    monkeypatch.setenv("PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS", "2")
    config = write_config(tmp_path, endpoint, 'name = "openai:m"')
    command = [sys.executable, "-m", "verascope", "serve", "--config", config, "--port", "0"]
    with (errors := tmp_path / "errors").open("w") as file, subprocess.Popen(command, stderr=file) as server:
        try:
            wait_for(lambda: "has scheduled no run of nightly/scheduled" in errors.read_text(), every=0.5)
        finally:
            server.send_signal(signal.SIGINT)
