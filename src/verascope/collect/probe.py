"""Finding out which snapshot an API name stands for, and what it honours. No user data is sent."""

from dataclasses import replace

from verascope.backends.api_errors import ApiError
from verascope.backends.openai_api import ApiClient, endpoint_of
from verascope.collect.api import ApiExecutor, api_snapshot, run_to_the_end
from verascope.collect.budget import Budget
from verascope.schemas import keys
from verascope.schemas.errors import InputError
from verascope.schemas.records import Answer, Job, Outcome, Request, Response, Snapshot
from verascope.schemas.settings import ModelSettings
from verascope.store.database import Store

_PROBE = "Reply with the single word: ready"
_OPEN_QUESTION = "Invent a name for a harbour town, then a motto for it."
_CHECKS = 4
# Anthropic's compatible endpoint treats anything higher as 1, and does not say so.
_TEMPERATURE_CAPS = {"https://api.anthropic.com/v1": 1.0}


def _ask(executor: ApiExecutor, request: Request) -> list[Response]:
    answers: list[Answer] = []
    executor.run([Job(request, (rerun,)) for rerun in range(request.reruns)], answers.extend)
    return [answer.response for answer in answers]


def _alias_key(model: ModelSettings) -> str:
    return keys.alias(endpoint_of(model), model.name)


def resolve_api(store: Store, model: ModelSettings, budget: Budget | None = None) -> Snapshot:
    """One probe; more only while the model turns settings down."""
    executor = ApiExecutor(store, model.model_copy(update={"retries": min(model.retries, 2)}), budget=budget)
    form = api_snapshot(store, model, None, executor.abilities.chat).form
    probe = Request(_PROBE, form, temperature=0, max_tokens=16, choices=("ready",))
    (response,) = _ask(executor, probe)
    if response.outcome is Outcome.FAILED and not executor.abilities.chat and model.form == "auto":
        (response,) = _ask(executor, replace(probe, form="completion"))
    if response.outcome is Outcome.FAILED:
        raise InputError(f"{model.name} at {endpoint_of(model)}: {response.error}")
    store.remember(_alias_key(model), executor.reported_model)
    snapshot = api_snapshot(store, model, executor.reported_model, executor.abilities.chat)
    store.save_snapshot(snapshot)
    return snapshot


def last_resolution(store: Store, model: ModelSettings) -> Snapshot:
    return api_snapshot(store, model, store.recall(_alias_key(model)), ApiExecutor(store, model).abilities.chat)


def list_models(model: ModelSettings) -> list[str]:
    async def fetch() -> list[str]:
        client = ApiClient(model)
        try:
            return await client.models()
        finally:
            await client.close()

    try:
        return run_to_the_end(fetch())
    except ApiError as error:
        raise InputError(f"{endpoint_of(model)} gives no model list ({error.message}).") from None


def what_is_honoured(store: Store, model: ModelSettings, snapshot: Snapshot) -> dict[str, bool]:
    """Judged by the replies, since many servers accept a setting and ignore it."""
    executor = ApiExecutor(store, model, snapshot)
    warm = Request(_OPEN_QUESTION, snapshot.form, temperature=1, max_tokens=12, logprobs=True)
    together: list[Answer] = []
    executor.run([Job(warm, (0, 1))], together.extend)
    varied = _ask(executor, replace(warm, reruns=_CHECKS))
    (again,) = _ask(executor, warm)
    cold = _ask(executor, replace(warm, temperature=0, reruns=_CHECKS))
    (stopped,) = _ask(executor, replace(warm, temperature=0, stop=("e",)))
    if failed := [r.error for r in (*varied, again, *cold, stopped) if r.outcome is Outcome.FAILED]:
        raise InputError(f"{model.name} at {endpoint_of(model)}: {failed[0]}")
    forms = [len({response.text for response in responses}) for responses in (cold, varied)]
    return {
        "temperature": forms[0] < forms[1],
        "seed": forms[1] > 1 and again.text == varied[0].text,
        "n": "n" not in executor.abilities.rejected,
        "logprobs": any(response.logprobs for response in varied),
        "stop": "e" in cold[0].text and "e" not in stopped.text.removesuffix("e"),
    }


def takes_temperature(store: Store, model: ModelSettings) -> bool:
    return "temperature" not in ApiExecutor(store, model).abilities.rejected


def check_sweep(
    store: Store, model: ModelSettings, snapshot: Snapshot, temperatures: list[float], budget: Budget | None = None
) -> str | None:
    """Refuse a sweep that the model cannot run; return a warning for one that it seems to ignore."""
    highest = max(temperatures)
    if highest > (cap := _TEMPERATURE_CAPS.get(snapshot.source, 2.0)):
        raise InputError(f"{model.name} silently caps the temperature at {cap:g}; lower --temperatures.")
    if len(temperatures) == 1:
        return None
    if not takes_temperature(store, model):
        raise InputError(f"{model.name} takes no temperature, so it cannot be swept. Give it one temperature.")
    key = keys.distinct_replies(snapshot.id, highest)
    if not (distinct := store.recall(key)):
        distinct = []
        for temperature in (0.0, highest):
            request = Request(_OPEN_QUESTION, snapshot.form, temperature, max_tokens=12, reruns=_CHECKS)
            responses = _ask(ApiExecutor(store, model, snapshot, budget), request)
            if failed := [r.error for r in responses if r.outcome is Outcome.FAILED]:
                raise InputError(f"{model.name} cannot be asked at temperature {temperature:g}: {failed[0]}")
            distinct.append(len({response.text for response in responses}))
        store.remember(key, distinct)
    if distinct[0] == _CHECKS or (distinct[1] == 1 and highest >= 0.7):
        return (
            f"{model.name} may ignore the temperature: {_CHECKS} replies to an open question took {distinct[0]} "
            f"form(s) at 0 and {distinct[1]} at {highest:g}. Do not read its sweep as an effect of temperature."
        )
    return None
