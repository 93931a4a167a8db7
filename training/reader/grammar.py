"""Random replies from the sentence lists in this folder.

`[name]` heads a list, one choice a line. `<name>` draws from a list or from the topic, `{a|b|}` picks one of its
parts, and `¶` breaks the line.
"""

import random
import re
from pathlib import Path

_CHOICE = re.compile(r"\{([^{}]*)\}")
_REFERENCE = re.compile(r"<([a-zA-Z ]+)>")
_SENTENCE_START = re.compile(r"(^[\W_]*|[.!?]\s+|\n[\W_]*)([a-z])")
_FACT_MID_SENTENCE = re.compile(r"(?<=[a-z,] )(The|A|An|It|He|She|They|Their|There|No|Only|Every|We|Our|Its|His)\b")


def lines_of(path: Path) -> list[str]:
    return [line for line in path.read_text(encoding="utf-8").splitlines() if line and not line.startswith("# ")]


class Grammar:
    def __init__(self, paths: list[Path], rng: random.Random) -> None:
        self._rng = rng
        self._lists: dict[str, list[str]] = {}
        for line in (line for path in paths for line in lines_of(path)):
            if heading := re.fullmatch(r"\[(.+)\]", line):
                current = self._lists[heading[1]] = []
            else:
                current.append(line)

    def write(self, name: str, topic: dict[str, list[str]]) -> tuple[str, set[str]]:
        """A text, and the names that it drew on."""
        used: set[str] = set()

        def expand(name: str) -> str:
            used.add(name)
            if name in topic:
                return self._rng.choice(topic[name])
            line = self._rng.choice(self._lists[name])
            while _CHOICE.search(line):
                line = _CHOICE.sub(lambda choice: self._rng.choice(choice[1].split("|")), line)
            return _REFERENCE.sub(lambda reference: expand(reference[1]), line)

        text = re.sub(r"\s*¶[\s¶]*", "\n\n", " ".join(expand(name).split())).strip()
        text = re.sub(r"([.?!])\.", r"\1", text)
        if "headline" not in name:
            text = _FACT_MID_SENTENCE.sub(lambda word: word[0].lower(), text)
        return _SENTENCE_START.sub(lambda start: start[1] + start[2].upper(), text), used
