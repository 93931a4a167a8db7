"""Quoting a user's or a model's text inside a prompt."""

import re


def fence_for(text: str) -> str:
    """As in Markdown: longer than any run of backticks inside, so the text cannot close it."""
    return "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
