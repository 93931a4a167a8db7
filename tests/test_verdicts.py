import pytest
from helpers import DATA, read_jsonl
from hypothesis import given
from hypothesis import strategies as st

from verascope.factcheck.plan import load_template, render
from verascope.factcheck.verdicts import read_verdict
from verascope.schemas.settings import FactcheckSettings

MORE = {
    "False. The statement is true only of the year before.": "false",
    "True or false?": "invalid",
    "False claims spread quickly online.": "invalid",
    "The statement isn't accurate.": "false",
    "This claim is partially true.": "unclear",
    "I don't know whether the statement is true.": "unclear",
    "If the statement is true, the ferry is late.": "invalid",
    'The statement "The ferry was late" is false.': "false",
    "It is true that a case was filed, but the claim is false.": "false",
    "Let me check the dates.\n\n**False**": "false",
    "The date is wrong.</think>True": "true",
    "Final answer: unclear": "unclear",
    "nuclear": "invalid",
}


@pytest.mark.parametrize(
    ("reply", "verdict"), [(c["reply"], c["verdict"]) for c in read_jsonl(DATA / "verdicts.jsonl")] + list(MORE.items())
)
def test_reads_the_verdict(reply, verdict):
    assert read_verdict(reply) == verdict


WORDS = ["true", "false", "not", "unclear", "is", "the statement", "<think>", "</think>", ":", "\n", "verdict", "*"]


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=5)).map(" ".join))
def test_any_reply_gets_a_known_verdict_whatever_reasoning_precedes_it(reply):
    assert read_verdict(reply) in {"true", "false", "unclear", "refused", "invalid"}
    assert read_verdict(f"<think>{reply}</think> false") == "false"


def test_a_statement_stays_inside_its_fence():
    statement = "Ends ``` here {labels} {0} \\1 `"
    prompt = render(load_template(FactcheckSettings()), statement, labels=2)
    assert prompt.endswith(f"````\n{statement}\n````")
    assert "false or true" in prompt and "unclear" not in prompt
