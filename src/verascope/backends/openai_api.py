"""One call to an OpenAI-compatible endpoint. Pacing and retries are `collect`'s."""

import json
import os
from dataclasses import dataclass, field
from typing import Any

import openai

from verascope.backends.api_errors import ApiError, Trouble, classify
from verascope.backends.responses import TOP_LOGPROBS, Step, with_tokens
from verascope.schemas.errors import InputError
from verascope.schemas.records import Job, Outcome, Request, Response
from verascope.schemas.replies import is_still_reasoning, visible
from verascope.schemas.settings import ModelSettings, check_base_url

_OPENAI_URL = "https://api.openai.com/v1"
_VERY_UNLIKELY = -9999.0
_MOST_CHOICES = 8


def endpoint_of(model: ModelSettings) -> str:
    return check_base_url(model.base_url or os.environ.get("OPENAI_BASE_URL") or _OPENAI_URL)


def key_of(model: ModelSettings) -> str:
    key = os.environ.get(model.api_key_env, "").strip()
    if not key and endpoint_of(model) == _OPENAI_URL:
        raise InputError(f"{model.name} needs a key: set {model.api_key_env}.")
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{model.api_key_env} holds characters that no key has.")
    return key


@dataclass
class Abilities:
    """What a model has shown that it takes."""

    rejected: list[str] = field(default_factory=list)
    reasons: bool = False
    """It spends tokens on reasoning, so every request needs room."""
    chat: bool = True

    def reject(self, parameter: str) -> None:
        if parameter not in self.rejected:
            self.rejected.append(parameter)


@dataclass(frozen=True)
class Reply:
    model: str | None
    responses: list[Response]
    prompt_tokens: int | None
    completion_tokens: int | None


def request_body(name: str, job: Job, abilities: Abilities) -> dict[str, Any]:
    """A body that asks for as many of the job's reruns as one call can give."""
    request = job.request
    options: dict[str, Any] = {"temperature": request.temperature, "seed": request.sample_seed(job.reruns[0])}
    # The choices of one call share a prefill, which would hide how a model varies at temperature 0.
    if len(job.reruns) > 1 and request.temperature > 0:
        options["n"] = min(len(job.reruns), _MOST_CHOICES)
    wants_logprobs = (request.logprobs or request.choices) and "logprobs" not in abilities.rejected
    body: dict[str, Any]
    if request.form == "chat":
        body = {"messages": [{"role": "user", "content": request.prompt}]}
        newer_cap = "max_completion_tokens" not in abilities.rejected
        options["max_completion_tokens" if newer_cap else "max_tokens"] = job.max_tokens
        if wants_logprobs:
            options |= {"logprobs": True} | ({"top_logprobs": TOP_LOGPROBS} if request.choices else {})
    else:
        body = {"prompt": request.prompt}
        options["max_tokens"] = job.max_tokens
        if wants_logprobs:
            options["logprobs"] = 5 if request.choices else 1
    # Stop strings only save tokens: the text is cut when it is analysed.
    if request.stop and not abilities.reasons:
        options["stop"] = list(request.stop[:4])
    return {"model": name, **body, **{k: v for k, v in options.items() if k not in abilities.rejected}}


class ApiClient:
    def __init__(self, model: ModelSettings) -> None:
        self._key = key_of(model)
        self._sdk = openai.AsyncOpenAI(
            base_url=endpoint_of(model), api_key=self._key or "none", max_retries=0, timeout=model.timeout
        )

    async def close(self) -> None:
        await self._sdk.close()

    async def models(self) -> list[str]:
        """The ids on the endpoint's model list, oldest first."""
        try:
            listing = self._parse(await self._sdk.get("/models", cast_to=str))
            entries = listing["data"] if isinstance(listing, dict) else listing
            return [e["id"] for e in sorted(entries, key=lambda e: (e.get("created") or 0, e["id"]))]
        except openai.APIStatusError as error:
            raise ApiError(Trouble.REJECTED, f"HTTP {error.status_code}") from None
        except openai.APIConnectionError:
            raise ApiError(Trouble.PASSING, "cannot connect") from None
        except (AttributeError, KeyError, TypeError):
            raise ApiError(Trouble.REJECTED, "the reply is not in OpenAI's format") from None

    async def call(self, request: Request, body: dict[str, Any]) -> Reply:
        route = "/chat/completions" if request.form == "chat" else "/completions"
        optional = body.keys() - {"model", "messages", "prompt"}
        try:
            # As text: the SDK's typed models are slow to build, and many servers stray from them.
            text = await self._sdk.post(route, body=body, cast_to=str)
        except openai.APIStatusError as error:
            response = error.response
            raise classify(response.status_code, self._parse(response.text), response.headers, optional) from None
        except openai.APIConnectionError as error:
            if isinstance(error, openai.APITimeoutError):
                raise ApiError(Trouble.PASSING, "no reply in time", may_be_billed=True) from None
            raise ApiError(Trouble.PASSING, "cannot connect") from None
        payload = self._parse(text)
        if not isinstance(payload, dict) or not payload.get("choices"):
            raise classify(200, payload, {}, optional)
        try:
            return _read_reply(request, payload)
        except (AttributeError, KeyError, TypeError, ValueError):
            raise ApiError(Trouble.PASSING, "the reply is not in OpenAI's format", may_be_billed=True) from None

    def _parse(self, text: str) -> Any:
        # Some servers repeat the key in their errors. A dummy key such as "test" may be an honest word.
        if len(self._key) >= 8:
            text = text.replace(self._key, "[key]")
        try:
            return json.loads(text)
        except ValueError:
            return text[:200]


def _read_reply(request: Request, payload: dict[str, Any]) -> Reply:
    usage = payload.get("usage") or {}
    reasoned = bool((usage.get("completion_tokens_details") or {}).get("reasoning_tokens"))
    responses = [_read_choice(request, choice, reasoned) for choice in payload["choices"]]
    return Reply(payload.get("model"), responses, usage.get("prompt_tokens"), usage.get("completion_tokens"))


def _read_choice(request: Request, choice: dict[str, Any], reasoned: bool) -> Response:
    message = choice.get("message") or {}
    content = message.get("content") or choice.get("text") or ""
    if isinstance(content, list):
        content = "".join(part.get("text") or "" for part in content if part.get("type") == "text")
    text, finish = _storable(content), choice.get("finish_reason")
    if finish == "content_filter":
        return Response(Outcome.BLOCKED, text, finish)
    if message.get("refusal") or finish == "refusal":
        return Response(Outcome.REFUSED, _storable(message.get("refusal") or text), finish)
    if finish == "error" or choice.get("error"):
        return Response(Outcome.FAILED, text, finish, error="the endpoint reported an error for this choice")
    # A completion model may honestly write nothing but blank lines; an empty chat reply was spent on reasoning.
    is_empty = not visible(text).strip() and (request.form == "chat" or not text)
    if finish == "length" and (reasoned or is_empty or is_still_reasoning(text)):
        return Response(Outcome.TRUNCATED, text, finish)
    return with_tokens(Response(Outcome.ANSWERED, text, finish), request, _steps(choice.get("logprobs") or {}))


def _steps(logprobs: dict[str, Any]) -> list[Step]:
    if logprobs.get("content"):
        rows = [
            (step["token"], step["logprob"], [(t["token"], t["logprob"]) for t in step.get("top_logprobs") or []])
            for step in logprobs["content"]
        ]
    else:
        tokens = logprobs.get("tokens") or []
        tops = [list((top or {}).items()) for top in logprobs.get("top_logprobs") or [None] * len(tokens)]
        rows = list(zip(tokens, logprobs.get("token_logprobs") or [], tops, strict=False))
    return [
        Step(_storable(token), None if logprob is None or logprob <= _VERY_UNLIKELY else logprob, top)
        for token, logprob, top in rows
    ]


def _storable(text: str) -> str:
    """JSON can carry half a surrogate pair, which no file can."""
    return text.encode("utf-8", "replace").decode()
