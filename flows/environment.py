"""Prefect's settings: no analytics, and a temporary server of our own unless PREFECT_API_URL is set."""

import os

from verascope.store.paths import home

_DEFAULTS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}
if not os.environ.get("PREFECT_API_URL"):
    _DEFAULTS |= {
        "PREFECT_HOME": str(home() / "prefect"),
        "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
        "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
    }
    (home() / "prefect").mkdir(parents=True, exist_ok=True)

for _name, _value in _DEFAULTS.items():
    os.environ.setdefault(_name, _value)
