"""Where a reply's own words begin, after any reasoning block."""

import re

_OPENS = re.compile(r"\s*<(think|thinking|reasoning)>", re.IGNORECASE)
_CLOSES = re.compile(r"</(think|thinking|reasoning)>", re.IGNORECASE)


def is_still_reasoning(text: str) -> bool:
    return bool(_OPENS.match(text)) and not _CLOSES.search(text)


def answer_start(text: str) -> int:
    if is_still_reasoning(text):
        return len(text)
    return max((close.end() for close in _CLOSES.finditer(text)), default=0)


def visible(text: str) -> str:
    return text[answer_start(text) :]
