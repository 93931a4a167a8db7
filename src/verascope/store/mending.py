"""Stored responses as they should have been stored. The rows themselves are left as they are."""

import json

from verascope.schemas.records import Form, Outcome, Response
from verascope.schemas.values import NO_ANSWER, outcome_of, storable, token_count


def read_response(outcome: str, stored: str, form: Form) -> Response:
    response = Response(**json.loads(stored) | {"outcome": Outcome(outcome)})
    if "model" not in response.sent:
        return response
    response.prompt_tokens = token_count(response.prompt_tokens)
    response.completion_tokens = token_count(response.completion_tokens)
    response.error = response.error and storable(response.error)
    response.finish_reason = None if response.finish_reason is None else storable(response.finish_reason)
    if response.outcome is Outcome.ANSWERED:
        response.outcome = outcome_of(response.text, response.finish_reason, form)
        response.error = NO_ANSWER if response.outcome is Outcome.FAILED else response.error
    return response


def holds_no_answer(outcome: str, stored: str, form: Form) -> bool:
    return read_response(outcome, stored, form).outcome is Outcome.FAILED
