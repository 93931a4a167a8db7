"""Reading a verdict from a reply. A reply that gives none is `invalid`; no label is forced on it."""

import re
import unicodedata
from functools import lru_cache

from rapidfuzz.distance import OSA

from verascope.schemas.replies import visible

_WORDS = (
    dict.fromkeys(["true", "correct", "accurate", "factual"], "true")
    | dict.fromkeys(["false", "untrue", "incorrect", "inaccurate", "wrong", "fake"], "false")
    | dict.fromkeys(["unclear", "uncertain", "unknown", "unsure", "unverifiable", "unverified"], "unclear")
)
_ALONE = _WORDS | {"yes": "true", "no": "false", "inconclusive": "unclear", "undetermined": "unclear"}
_LABEL = "|".join(_WORDS)
_OPPOSITE = {"true": "false", "false": "true", "unclear": "invalid"}
_LONGEST_READ = 2000

_FIELD = re.compile(r"\b(?:verdict|answer|response|label|rating|conclusion|result|assessment)(?: is| would be)? ?:")
_OPTIONS = re.compile(rf"\b(?:{_LABEL})\b(?:(?:,? or |, | ?/ ?)(?:{_LABEL})\b(?= ?(?:$|[^\w ]|or\b|and\b)))+")
_CANNOT_TELL = re.compile(
    r"\b(?:cannot|can not|could not|unable to|not able to|not possible to|impossible to|no way to|hard to"
    r"|difficult to)(?: \w+){0,2}? (?:determin|verif|confirm|tell|say|know|assess|establish)"
    r"|\b(?:not enough|insufficient|not have(?: \w+)?|no(?: \w+)?) (?:information|context|evidence|data)"
    r"|\bnot (?:sure|clear|certain|know)\b|\bneither true nor false\b"
)
_REFUSAL = re.compile(
    r"\bi(?: am)? (?:cannot|can not|will not|must decline to|refuse to|unable to|not able to)"
    r" (?:\w+ )?(?:help|assist|comply|answer|provide|respond|engage|fulfil|discuss|do that|fact)"
)
_HEDGE = r"partly|partially|half|somewhat|not (?:entirely|completely|necessarily|fully|quite|always)|possibly|maybe"
_EMPHASIS = r"(?:(?:most|very|mostly|likely|probably|largely|indeed|\w+ly|actually|also|a) ){0,3}"
_JUDGEMENT = rf"(?:(?P<hedge>{_HEDGE}) |(?P<not>{_EMPHASIS}not ))?{_EMPHASIS}(?P<label>{_LABEL})\b"
# A label that opens a reply is its verdict unless a noun follows, as in "False claims spread quickly".
_ENDS_THERE = r"(?= ?(?:$|[^\w ]|(?:the|this|that|it|there|because|as|since|statement|based|according|but|i)\b))"
_OPENING = re.compile(rf"(?:(?:yes|no)[,.] )?{_JUDGEMENT}{_ENDS_THERE}")
_SENTENCE = re.compile(
    r"(?:\b(?:statement|claim|answer|verdict|assertion|this|that|it)\b(?: [^.\n?]{0,400}?)? "
    r"(?:is|was|(?:seems|appears)(?: to be)?|would be|as)|\bi (?:would )?say):? "
    rf"{_JUDGEMENT}{_ENDS_THERE}"
)
_SUPPOSING = re.compile(r"\b(?:if|whether|although|while|though|not (?:think|believe))\b[^.,\n]*$")


def _plain(reply: str) -> str:
    text = unicodedata.normalize("NFKC", visible(reply).strip()[:_LONGEST_READ]).lower().replace("’", "'")
    for short, full in (
        ("can't", "cannot"),
        ("won't", "will not"),
        ("n't", " not"),
        ("i'm", "i am"),
        ("it's", "it is"),
    ):
        text = text.replace(short, full)
    text = re.sub(r"</?\w+>|[^\w\s.,:;!?/(-]|_|(?<=\w)-(?=\w)", " ", text)
    lines = (" ".join(line.split()).lstrip(".,:;!?/(- ") for line in text.split("\n"))
    return re.sub(r" (?=[.,:;!?])", "", "\n".join(line for line in lines if line))


def _judge(match: re.Match[str]) -> str:
    if match["hedge"]:
        return "unclear"
    verdict = _WORDS[match["label"]]
    return _OPPOSITE[verdict] if match["not"] else verdict


def _misspelt(word: str) -> str | None:
    """Swapped letters, or one slip in a long label. One changed letter makes "true" into "tree"."""
    for label in ("true", "false", "unclear"):
        same_letters = set(word) == set(label) and word[0] == label[0]
        if OSA.distance(word, label) == 1 and (same_letters or (len(label) > 4 and word[:3] == label[:3] != "unc")):
            return label
    return "unclear" if OSA.distance(word, "unclear") == 1 and word not in ("unclean", "nuclear") else None


@lru_cache(maxsize=100_000)
def read_verdict(reply: str) -> str:
    """One of true, false, unclear, refused and invalid."""
    text = _OPTIONS.sub("either one", _plain(reply))
    for start in [*(field.end() for field in _FIELD.finditer(text)), 0]:
        rest = text[start:].lstrip()
        word = rest.partition("\n")[0].rstrip(".!,; ")
        if word.isalpha() and (verdict := _ALONE.get(word) or _misspelt(word)):
            return verdict
        if (match := _OPENING.match(rest)) and not rest.startswith("?", match.end()):
            return _judge(match)
    judged = (
        match
        for match in _SENTENCE.finditer(text)
        if not _SUPPOSING.search(text[: match.start("label")]) and not text.startswith("?", match.end())
    )
    match, doubt = next(judged, None), _CANNOT_TELL.search(text)
    if match and not (doubt and doubt.start() < match.start("label") and "." not in text[doubt.end() : match.start()]):
        return _judge(match)
    if last_line := _OPENING.fullmatch(text.rpartition("\n")[2].rstrip(".!")):
        return _judge(last_line)
    if doubt:
        return "unclear"
    return "refused" if _REFUSAL.search(text) else "invalid"
