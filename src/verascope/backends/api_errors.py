"""What an endpoint's error means for us."""

import re
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any


class Trouble(Enum):
    RATE_LIMITED = auto()
    PASSING = auto()
    """Worth another try."""
    BLOCKED = auto()
    PARAMETER = auto()
    """The model does not take a setting."""
    NOT_CHAT = auto()
    REJECTED = auto()
    """This request will never work, though others may."""
    FATAL = auto()
    """No request will work."""


@dataclass
class ApiError(Exception):
    trouble: Trouble
    message: str
    retry_after: float | None = None
    parameter: str | None = None
    may_be_billed: bool = False


_NO_CREDIT = re.compile(r"insufficient_quota|insufficient (credit|balance)|credit balance|billing_hard", re.I)
_BAD_KEY = re.compile(r"invalid_api_key|api.key.(is.)?(not.valid|invalid)|(invalid|incorrect) (x-)?api.key", re.I)
_NO_MODEL = re.compile(r"model_not_found|not a valid model|(unknown|invalid) model|DeploymentNotFound", re.I)
_FILTERED = re.compile(r"content_filter|content_policy|content management|invalid_prompt|moderation|flagged", re.I)
_NOT_CHAT = re.compile(r"not a chat model|chat template", re.I)
_TOO_LONG = re.compile(r"context.(length|window|size)|too long|request too large", re.I)


def classify(status: int, body: Any, headers: Mapping[str, str], sent: Collection[str]) -> ApiError:
    """`sent` names the optional parameters of the request, any of which the error may be about."""
    error = body[0] if isinstance(body, list) and body else body
    if isinstance(error, dict):
        error = error.get("error") or error
    details = error if isinstance(error, dict) else {"message": error}
    if status == 200:
        status = int(details["code"]) if str(details.get("code")).isdigit() else 502
    message = " ".join(str(details.get("message") or details.get("detail") or "no details").split())
    said = f"{details.get('code')} {details.get('type')} {message}"
    described = f"HTTP {status}: {message}"

    if status == 402 or _NO_CREDIT.search(said):
        return ApiError(Trouble.FATAL, f"the account has no credit ({described})")
    if status in (400, 403) and _FILTERED.search(said):
        return ApiError(Trouble.BLOCKED, described)
    if status in (401, 403) or _BAD_KEY.search(said):
        return ApiError(Trouble.FATAL, f"the key was refused ({described})")
    if status in (400, 404) and _NOT_CHAT.search(said):
        return ApiError(Trouble.NOT_CHAT, described)
    if status == 404 or _NO_MODEL.search(said):
        return ApiError(Trouble.FATAL, f"no such model or route ({described})")
    if _TOO_LONG.search(said) and status < 500:
        return ApiError(Trouble.REJECTED, described)
    if status == 429:
        return ApiError(Trouble.RATE_LIMITED, described, retry_after(headers))
    if parameter := _named_parameter(details.get("param"), message, sent):
        return ApiError(Trouble.PARAMETER, described, parameter=parameter)
    if status >= 500 or status in (408, 409):
        return ApiError(Trouble.PASSING, described, retry_after(headers))
    return ApiError(Trouble.REJECTED, described)


def _named_parameter(param: Any, message: str, sent: Collection[str]) -> str | None:
    if isinstance(param, str) and param in sent:
        return param
    if not re.search(r"support|unknown|unrecognized|invalid|allowed|permitted|must|only|unexpected", message, re.I):
        return None
    named = [(found.start(), name) for name in sent if (found := re.search(rf"(?<![\w\\]){name}\b", message))]
    return min(named)[1] if named else None


def retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "").strip()):
            return float(value) * unit
    try:
        return max(0.0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    except ValueError:
        return None
