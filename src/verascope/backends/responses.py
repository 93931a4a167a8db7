"""Building a `Response` from tokens, the same way for every backend."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from verascope.schemas.records import Answer, Job, Outcome, Request, Response
from verascope.schemas.replies import answer_start, is_still_reasoning

TOP_LOGPROBS = 20
"""The most that OpenAI-compatible servers give; local models keep the same number."""


@dataclass(frozen=True)
class Step:
    token: str
    logprob: float | None
    alternatives: Sequence[tuple[str, float]] = ()


def bare(token: str) -> str:
    return token.strip(" \n\t*_'\"`").lower()


def with_tokens(response: Response, request: Request, steps: Sequence[Step]) -> Response:
    if request.logprobs and steps:
        response.tokens = [step.token for step in steps]
        response.logprobs = [step.logprob for step in steps]
    if request.choices and steps:
        response.choice, response.choice_probs = _choice_probabilities(request.choices, steps)
    return response


def _choice_probabilities(
    choices: tuple[str, ...], steps: Sequence[Step]
) -> tuple[str | None, dict[str, float] | None]:
    text = "".join(step.token for step in steps)
    words = re.compile(rf"(?<![^\W_])({'|'.join(map(re.escape, choices))})(?![^\W_])", re.IGNORECASE)
    if not (used := words.search(text, answer_start(text))):
        return None, None
    end = 0
    for step in steps:
        end += len(step.token)
        if end > used.start():
            break
    mass = dict.fromkeys(choices, 0.0)
    for token, logprob in step.alternatives:
        opening = bare(token)
        for choice in choices:
            if (len(opening) > 1 or token == step.token) and opening and choice.startswith(opening):
                mass[choice] += math.exp(logprob)
    total = sum(mass.values())
    return used[1].lower(), {choice: share / total for choice, share in mass.items()} if total else None


def opens_reasoning(request: Request, prompt: str) -> bool:
    """Whether the chat template opened a reasoning block, so that the reply begins inside it."""
    return prompt.rstrip().endswith("<think>") and request.form == "chat"


def local_response(
    request: Request, prompt: str, steps: Sequence[Step], text: str, finish_reason: str, sent: dict[str, Any]
) -> Response:
    if opens_reasoning(request, prompt):
        text, steps = "<think>" + text, [Step("<think>", 0.0), *steps]
    cut_short = finish_reason == "length" and is_still_reasoning(text)
    response = Response(Outcome.TRUNCATED if cut_short else Outcome.ANSWERED, text, finish_reason, sent=sent)
    return with_tokens(response, request, steps)


def with_room_to_reason(
    generate: Callable[[Sequence[Job]], list[Answer]], jobs: Sequence[Job], ceiling: int
) -> list[Answer]:
    """Generate, then once more with `ceiling` tokens for replies that were cut off while reasoning."""
    answers, again = [], []
    for answer in generate(jobs):
        if answer.response.outcome is Outcome.TRUNCATED and answer.request.max_tokens < ceiling:
            again.append(Job(answer.request, (answer.rerun,), room=ceiling))
        else:
            answers.append(answer)
    return answers + generate(again) if again else answers


def too_long(job: Job, prompt_tokens: int, context: int) -> list[Answer]:
    error = f"the prompt has {prompt_tokens} tokens and the model reads {context}, reply included"
    return [Answer(job.request, rerun, Response(Outcome.FAILED, error=error)) for rerun in job.reruns]


def render_prompt(tokenizer: Any, request: Request) -> tuple[str, list[int]]:
    if request.form == "completion":
        return request.prompt, tokenizer(request.prompt)["input_ids"]
    message = [{"role": "user", "content": request.prompt}]
    text = tokenizer.apply_chat_template(message, add_generation_prompt=True, tokenize=False)
    control = [token for token in tokenizer.all_special_tokens if token in request.prompt]
    before, found, after = text.partition(request.prompt.strip())
    if not (control and found):
        return text, tokenizer(text, add_special_tokens=False)["input_ids"]
    # A claim that spells out a control token must not end the user's turn.
    return text, [
        token
        for part, as_text in ((before, False), (found, True), (after, False))
        for token in tokenizer(part, add_special_tokens=False, split_special_tokens=as_text)["input_ids"]
    ]


def token_pieces(tokenizer: Any, tokens: Sequence[int]) -> list[str]:
    """What each token adds to the text. The bytes of one character go to the token that completes it."""
    pieces, start, done = [], 0, 0
    for end in range(1, len(tokens) + 1):
        before, after = (tokenizer.decode(list(tokens[start:stop]), **_VERBATIM) for stop in (done, end))
        if after.endswith("\ufffd") and end < len(tokens):
            pieces.append("")
        else:
            pieces.append(after[len(before) :])
            start, done = done, end
    return pieces


_VERBATIM = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
