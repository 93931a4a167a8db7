"""What every API's format has to give. A wire is pure: the live and the batch executor share it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from verascope.backends.api_errors import ApiError
from verascope.schemas.records import Exchanges, Form, Manner, Outcome, Request, Response, transcript, turns
from verascope.schemas.replies import is_still_reasoning, visible
from verascope.schemas.values import NO_ANSWER, outcome_of

Body = dict[str, Any]


@dataclass(frozen=True)
class Call:
    """One request to an API, in no API's words."""

    prompt: str
    form: Form
    cap: int
    cap_name: str
    options: dict[str, Any] = field(default_factory=dict)
    """Ours to leave out: temperature, seed, n, logprobs, top_logprobs, stop and thinking."""
    manner: Manner = field(default_factory=Manner)
    """The user's, and never left out."""
    earlier: Exchanges = ()

    @property
    def transcript(self) -> str:
        return transcript(self.earlier, self.prompt)

    @property
    def messages(self) -> list[dict[str, str]]:
        return [{"role": role, "content": text} for role, text in turns(self.earlier, self.prompt)]

    @property
    def answers(self) -> int:
        return self.options.get("n", 1)

    def with_only(self, names: Sequence[str]) -> "Call":
        return replace(self, options={name: value for name, value in self.options.items() if name in names})


@dataclass(frozen=True)
class Reply:
    model: str | None
    responses: list[Response]
    prompt_tokens: int | None
    completion_tokens: int | None
    """Hidden reasoning included."""


class Wire(Protocol):
    options: Sequence[str]
    """Those of a `Call` that this API has."""
    cap_names: Sequence[str]
    """The fields that can cap a reply, the likeliest first."""
    forms: Sequence[Form]
    reserved: Sequence[str]
    """Fields that `extra_body` may not set, since our figures or bills rest on them."""

    def encode(self, name: str, call: Call) -> Body: ...

    def decode(self, request: Request, payload: Any) -> Reply:
        """Raises ApiError for an error inside a 200."""

    def classify(self, status: int, body: Any, headers: Mapping[str, str]) -> ApiError: ...


def merged(body: Body, extra: Mapping[str, Any]) -> Body:
    def value(key: str) -> Any:
        are_tables = isinstance(body.get(key), dict) and isinstance(extra[key], dict)
        return merged(body[key], extra[key]) if are_tables else extra[key]

    return body | {key: value(key) for key in extra}


def if_set(**fields: Any) -> Body:
    return {name: value for name, value in fields.items() if value is not None and value != {} and value != []}


def plain_response(request: Request, text: str, finish: str | None, has_reasoned: bool) -> Response:
    """For a reply that was not refused, with its finish reason in OpenAI's words."""
    is_empty = not visible(text).strip() and (request.form == "chat" or not text)
    if finish == "length" and (has_reasoned or is_empty or is_still_reasoning(text)):
        return Response(Outcome.TRUNCATED, text, finish)
    outcome = outcome_of(text, finish, request.form)
    return Response(outcome, text, finish, error=NO_ANSWER if outcome is Outcome.FAILED else None)
