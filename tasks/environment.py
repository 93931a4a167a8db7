"""Prefect's settings: no analytics, and a home of our own unless PREFECT_API_URL is set."""

import os

from verascope.store.paths import home, writable_folder

_NO_ANALYTICS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
}


def configure_prefect() -> None:
    """Call before Prefect is imported: it reads its settings then."""
    defaults = dict(_NO_ANALYTICS)
    if not os.environ.get("PREFECT_API_URL"):
        defaults |= {
            "PREFECT_HOME": str(writable_folder(home() / "prefect")),
            "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
            "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
        }
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
