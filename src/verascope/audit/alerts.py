"""Telling a webhook about a night that needs attention. Its URL is a secret, so no message repeats it."""

import html
import os
import time
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import httpx2

from verascope.backends.api_errors import retry_after
from verascope.collect.line import backoff
from verascope.schemas.errors import InputError
from verascope.schemas.nightly import AlertSettings, ModelNight

_ALERTING = ("worse", "failed", "incomplete")
_TIMEOUT = _LONGEST_WAIT = 30
_LONGEST_DETAILS = 600


def alert_url(alert: AlertSettings) -> httpx2.URL:
    try:
        url = httpx2.URL(os.environ.get(alert.url_env, "").strip())
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise InputError(f"[alert] needs a webhook's http or https URL in the variable {alert.url_env}.")
    return url


def _body(alert: AlertSettings, status: str, night: Sequence[ModelNight]) -> dict[str, Any]:
    listed = [found for found in night if found.status in _ALERTING or found.is_worse]
    lines = [f"{found.model} ({found.status}): {found.details[:_LONGEST_DETAILS]}" for found in listed]
    text = "\n".join([f"Verascope's nightly audit: {status}.", *lines])
    if alert.format == "slack":
        # Slack reads <...> as a link or a call to everyone.
        return {"text": html.escape(text, quote=False), "mrkdwn": False, "unfurl_links": False}
    return {"status": status, "text": text, "models": [asdict(found) for found in night]}


def send_alert(alert: AlertSettings, night: Sequence[ModelNight]) -> str | None:
    """Only if the night needs attention. Returns what to tell the user if it could not be delivered."""
    if not (status := next((s for s in _ALERTING if any(found.status == s for found in night)), None)):
        return None
    for tries in range(1, alert.retries + 2):
        wait = backoff(tries)
        try:
            reply = httpx2.post(alert_url(alert), json=_body(alert, status, night), timeout=_TIMEOUT)
        except InputError as error:
            return str(error)
        except httpx2.HTTPError as error:
            cause = type(error).__name__
        else:
            if reply.is_success:
                return None
            cause, wait = f"HTTP {reply.status_code}", retry_after(reply.headers) or wait
            if reply.status_code < 500 and reply.status_code not in (408, 429):
                break
        if tries <= alert.retries:
            time.sleep(min(wait, _LONGEST_WAIT))
    return f"The alert could not be delivered to {alert.url_env} ({cause}, after {tries} attempt(s))."
