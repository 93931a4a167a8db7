"""Values from a server, made fit to store."""

from typing import Any

from verascope.schemas.records import Form, Outcome

_MOST_TOKENS = 10**9
NO_ANSWER = "the reply held no answer"
_BROKEN_OFF = ("abort", "error")


def outcome_of(text: str, finish_reason: str | None, form: Form) -> Outcome:
    """Of a reply that an API sent as an ordinary one."""
    if (finish_reason or "").startswith("content_filter"):
        return Outcome.BLOCKED
    # A completion model may honestly end at once, or write nothing but blank lines.
    is_blank = not text.strip() if form == "chat" else not text and not finish_reason
    return Outcome.FAILED if is_blank or finish_reason in _BROKEN_OFF else Outcome.ANSWERED


def storable(text: object) -> str:
    """JSON can carry half a surrogate pair, which no file can."""
    return str(text).encode("utf-8", "replace").decode()


def token_count(value: Any) -> int | None:
    """Servers also send 12.0 and "12". What is no count is unknown."""
    try:
        return int(float(value)) if 0 <= float(value) <= _MOST_TOKENS else None
    except (TypeError, ValueError, OverflowError):
        return None
