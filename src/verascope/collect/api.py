"""Asking an API model: one retry policy, and adapting to what the model takes."""

import asyncio
import random
import time
from collections.abc import Callable, Coroutine, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from typing import Any, TypeVar

from verascope.backends.api_errors import ApiError, Trouble
from verascope.backends.openai_api import Abilities, ApiClient, Reply, endpoint_of, request_body
from verascope.collect.budget import Budget
from verascope.collect.limiter import Limiter
from verascope.collect.responses import estimated_tokens
from verascope.schemas import keys
from verascope.schemas.errors import BudgetSpent, InputError, VerascopeError
from verascope.schemas.records import Answer, Job, Outcome, Response, Snapshot
from verascope.schemas.settings import ModelSettings
from verascope.store.database import Store

Result = TypeVar("Result")
Deliver = Callable[[Sequence[Answer]], None]

_LONGEST_WAIT = 600
_FAILURES_IN_A_ROW = 20
_TEMPLATE_TOKENS = 32
GO_ON = "Run the same command to go on from what is stored."

_limiters: dict[tuple[str, float | None, float | None], Limiter] = {}


def reopen(store: Store, snapshot: Snapshot, reason: str) -> None:
    """The model has changed under its name: from now on that name stands for a new snapshot."""
    store.remember(keys.reopened(snapshot.id), keys.successor(snapshot.id, reason))


def api_snapshot(store: Store, model: ModelSettings, reported: str | None, chat: bool) -> Snapshot:
    revision = reported or model.name.removeprefix("openai:")
    identity = keys.api_snapshot(endpoint_of(model), revision, model.snapshot_tag)
    while successor := store.recall(keys.reopened(identity)):
        identity = successor
    form = "chat" if chat and model.form != "completion" else "completion"
    return Snapshot(identity, model.name, "openai", endpoint_of(model), revision, form=form)  # type: ignore[arg-type]


def run_to_the_end(work: Coroutine[None, None, Result]) -> Result:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        # A notebook already runs a loop in this thread.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, work).result()
    return asyncio.run(work)


class ApiExecutor:
    """Runs jobs against one model. With a snapshot, it stops if the endpoint starts to serve another."""

    def __init__(
        self, store: Store, model: ModelSettings, snapshot: Snapshot | None = None, budget: Budget | None = None
    ) -> None:
        self._store, self._model, self._snapshot = store, model, snapshot
        self._budget = budget or Budget()
        self._memory = keys.abilities_by_name(endpoint_of(model), model.name)
        self.abilities = Abilities(**store.recall(self._memory) or {})
        self.reported_model: str | None = None
        limits = (endpoint_of(model), model.rpm, model.tpm)
        self._limiter = _limiters.setdefault(limits, Limiter(model.rpm, model.tpm))
        self._failures = 0
        self._stop: VerascopeError | None = None

    def run(self, jobs: Sequence[Job], deliver: Deliver) -> None:
        try:
            run_to_the_end(self._run(jobs, deliver))
        finally:
            self._store.remember(self._memory, asdict(self.abilities))
        if self._stop:
            raise self._stop

    async def _run(self, jobs: Sequence[Job], deliver: Deliver) -> None:
        self._limiter.attach()
        self._budget.attach()
        self._last_accepted = time.monotonic()
        client, calls = ApiClient(self._model), self._calls(jobs)

        async def work() -> None:
            # After a fatal error the calls in flight still finish: they are paid for.
            while not self._stop and (job := next(calls, None)):
                await self._ask(client, job, deliver)

        try:
            await asyncio.gather(*(work() for _ in range(self._model.concurrency)))
        finally:
            await client.close()

    def _calls(self, jobs: Sequence[Job]) -> Iterator[Job]:
        for job in jobs:
            together = job.request.temperature > 0 and "n" not in self.abilities.rejected
            yield from [job] if together else (replace(job, reruns=(rerun,)) for rerun in job.reruns)

    async def _ask(self, client: ApiClient, job: Job, deliver: Deliver) -> None:
        earlier: list[str] = []
        failures = 0
        while job.reruns and not self._stop:
            if self.abilities.reasons:
                job = replace(job, room=max(self._model.max_reasoning_tokens, job.request.max_tokens))
            body = request_body(self._model.name.removeprefix("openai:"), job, self.abilities)
            asked = job.reruns[: body.get("n", 1)]
            sent = {k: v for k, v in body.items() if k not in ("messages", "prompt")}
            sent |= {"room": job.max_tokens, "earlier_attempts": list(earlier)}
            expected = estimated_tokens(job.request.prompt) + job.max_tokens * len(asked)
            try:
                async with self._budget.holding(self._model, *self._most_tokens(job, body)) as bill:
                    sent_at = await self._limiter.wait(expected)
                    if self._stop:
                        return
                    reply = await bill(client.call(job.request, body))
            except BudgetSpent as spent:
                self._stop = self._stop or spent
                return
            except ApiError as error:
                earlier.append(error.message[:300])
                failures += error.trouble is Trouble.PASSING
                if not (outcome := await self._handle(error, sent_at, failures)):
                    continue
                answers = [Answer(job.request, r, Response(outcome, error=earlier[-1], sent=sent)) for r in asked]
            else:
                self._limiter.accepted(sent_at, (reply.prompt_tokens or 0) + (reply.completion_tokens or 0) - expected)
                self._failures, self._last_accepted = 0, time.monotonic()
                answers = self._answers(job, asked, reply, sent)
                if not self._is_expected_snapshot(reply, answers):
                    return
                if len(answers) < len(asked):
                    earlier.append("fewer choices than asked for, or cut off while reasoning")
            deliver(answers)
            done = {answer.rerun for answer in answers}
            job = replace(job, reruns=tuple(rerun for rerun in job.reruns if rerun not in done))

    def _most_tokens(self, job: Job, body: dict[str, Any]) -> tuple[int, int]:
        """What a call can cost at worst: no token is shorter than a byte."""
        cap = body.get("max_completion_tokens") or body.get("max_tokens") or self._model.max_reasoning_tokens
        return len(job.request.prompt.encode()) + _TEMPLATE_TOKENS, cap * body.get("n", 1)

    def _answers(self, job: Job, asked: Sequence[int], reply: Reply, sent: dict[str, Any]) -> list[Answer]:
        if len(reply.responses) < len(asked):
            self.abilities.reject("n")
        # Ollama drops the start of a prompt that does not fit, and only its token count shows it.
        if 256 <= (reply.prompt_tokens or 0) < estimated_tokens(job.request.prompt) / 2:
            sent = sent | {"prompt_cut": reply.prompt_tokens}
        answers = []
        for rerun, response in zip(asked, reply.responses, strict=False):
            if response.outcome is Outcome.TRUNCATED and job.max_tokens < self._model.max_reasoning_tokens:
                self.abilities.reasons = True
                continue
            response.sent = sent
            answers.append(Answer(job.request, rerun, response))
        # A call's usage goes to its first answer, so that the column adds up to what was billed.
        for answer in answers[:1]:
            answer.response.prompt_tokens = reply.prompt_tokens
            answer.response.completion_tokens = reply.completion_tokens
        return answers

    def _is_expected_snapshot(self, reply: Reply, answers: list[Answer]) -> bool:
        self.reported_model = reply.model or self.reported_model
        if not self._snapshot or not reply.model or reply.model == self._snapshot.revision:
            return True
        moved = api_snapshot(self._store, self._model, reply.model, self.abilities.chat)
        self._store.save_snapshot(moved)
        self._store.save_answers(moved.id, answers)
        self._stop = VerascopeError(
            f"{self._model.name} moved from {self._snapshot.revision} to {reply.model} during the run. "
            "Each snapshot's answers are stored apart; run again, or name one of the two."
        )
        return False

    async def _handle(self, error: ApiError, sent_at: float, failures: int) -> Outcome | None:
        """Wait or adapt, and return None to try again; or return the outcome that ends the request."""
        where = f"{self._model.name} at {endpoint_of(self._model)}"
        match error.trouble:
            case Trouble.BLOCKED:
                return Outcome.BLOCKED
            case Trouble.PARAMETER if error.parameter != "temperature" or self._snapshot is None:
                # Only the probe may give up the temperature: later it would mislabel a condition.
                self.abilities.reject(str(error.parameter))
                return None
            case Trouble.FATAL:
                self._stop = InputError(f"{where}: {error.message[:300]}")
                return None
            case Trouble.NOT_CHAT:
                self.abilities.chat = False
            case Trouble.RATE_LIMITED:
                if time.monotonic() + (error.retry_after or 0) - self._last_accepted > _LONGEST_WAIT:
                    self._stop = VerascopeError(f"{where}: rate-limited for over ten minutes. {GO_ON}")
                self._limiter.refused(sent_at, error.retry_after)
                return None
            case Trouble.PASSING if failures <= self._model.retries:
                backoff = min(30, 0.25 * 2**failures) * random.uniform(0.75, 1.25)
                await asyncio.sleep(min(error.retry_after or backoff, _LONGEST_WAIT))
                return None
            case Trouble.PASSING:
                self._failures += 1
                if self._failures >= _FAILURES_IN_A_ROW:
                    self._stop = VerascopeError(f"{where} has stopped answering ({error.message}). {GO_ON}")
        return Outcome.FAILED
