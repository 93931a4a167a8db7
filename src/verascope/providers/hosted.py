"""A provider behind an HTTP API. A subclass names its wire format, its client and its maker's defaults."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pkgutil import resolve_name
from typing import Any, ClassVar

from verascope.backends.api_errors import ApiError
from verascope.backends.wire import Wire
from verascope.collect import probe
from verascope.collect.abilities import Abilities
from verascope.collect.api import ApiExecutor
from verascope.collect.api_estimate import estimate_calls
from verascope.collect.api_snapshots import api_snapshot
from verascope.collect.batch import BatchExecutor
from verascope.collect.batch_ledger import Ledger
from verascope.collect.billing import Account
from verascope.collect.line import Line
from verascope.collect.providers import Context, Discovery, Provider, Turn, Usage
from verascope.collect.responses import Executor
from verascope.collect.session import Stopped
from verascope.schemas import keys
from verascope.schemas.errors import InputError, VerascopeError
from verascope.schemas.plugins import join_name, split_name
from verascope.schemas.records import Job, Snapshot
from verascope.schemas.secrets import from_environment
from verascope.schemas.settings import ModelSettings, check_base_url

_PROBE_RETRIES = 2


def _fields(body: dict[str, Any]) -> set[str]:
    """Those at the top, and in Gemini's table of sampling settings."""
    config = body.get("generationConfig")
    return {*body, *(config if isinstance(config, dict) else ())}


class Hosted(Provider):
    takes = ("system_prompt", "reasoning_effort", "top_p", "extra_body", "headers", "query")
    keeps_to_a_budget = True

    wire: ClassVar[Wire]
    client: ClassVar[str]
    """module:Class of an `ApiClient`, so that its SDK is imported only for a call."""
    default_url: ClassVar[str]
    url_variable: ClassVar[str]

    def endpoint(self, model: ModelSettings) -> str:
        return check_base_url(model.base_url or os.environ.get(self.url_variable) or self.default_url)

    def highest_temperature(self, model: ModelSettings) -> float:
        return 2

    def _check(self, model: ModelSettings) -> None:
        if (
            self.endpoint(model) == self.default_url
            and not from_environment(model.api_key_env or "")
            and not model.headers
        ):
            raise InputError(f"{model.title} needs a key: set {model.api_key_env or 'api_key_env'}.")
        if taken := sorted(_fields(model.extra_body).intersection(self.wire.reserved)):
            raise InputError(f"{model.title}: extra_body cannot set {taken[0]}, which the run sets itself.")
        if model.form == "completion" and "completion" not in self.wire.forms:
            raise InputError(f"{model.title} can only be asked in chat form.")

    @contextmanager
    def _line(self, model: ModelSettings, context: Context) -> Iterator[Line]:
        self._check(model)
        session, endpoint = context.session, self.endpoint(model)
        (shared := session.limiter(endpoint)).state(model.rpm, model.tpm)

        async def connect() -> Line:
            # On the loop's thread, since an SDK that two threads import at once may be seen half loaded.
            client = resolve_name(self.client)(model, endpoint, self.wire)
            return Line(model, endpoint, client, Account(model, session.budget), shared)

        line = session.wait_for(connect())
        try:
            yield line
        finally:
            context.record(model, line.account.usage)
            with suppress(Stopped):
                session.wait_for(line.client.close())

    @contextmanager
    def _live(self, model: ModelSettings, snapshot: Snapshot, context: Context) -> Iterator[ApiExecutor]:
        with self._line(model, context) as line:
            executor = ApiExecutor(model, snapshot, context, self.wire, line, Abilities.of(context.store, snapshot.id))
            try:
                yield executor
            finally:
                executor.abilities.save(context.store, snapshot.id)
                context.warn(*executor.doubts())

    def recall(self, model: ModelSettings, context: Context) -> Snapshot:
        store, endpoint = context.store, self.endpoint(model)
        reported = store.recall(keys.alias(endpoint, model.name))
        learnt = store.recall(keys.abilities(api_snapshot(store, model, reported, True).id))
        # Earlier releases kept what they had learnt by name.
        learnt = learnt or store.recall(keys.abilities_by_name(endpoint, model.name)) or {}
        return api_snapshot(store, model, reported, learnt.get("chat", True))

    def resolve(self, model: ModelSettings, context: Context) -> Snapshot:
        store, alias = context.store, keys.alias(self.endpoint(model), model.name)
        hasty = model.model_copy(update={"retries": min(model.retries, _PROBE_RETRIES)})
        expected = api_snapshot(store, model, store.recall(alias), True).id
        with self._line(hasty, context) as line:
            for _ in range(2):
                known = Abilities.of(store, expected)
                executor = ApiExecutor(hasty, None, context, self.wire, line, Abilities.of(store, expected))
                probe.probe(executor)
                snapshot = api_snapshot(store, model, executor.reported_model, executor.abilities.chat)
                # What one snapshot refused says nothing of the next.
                if snapshot.id == expected or (known.is_blank and Abilities.of(store, snapshot.id).is_blank):
                    break
                expected = snapshot.id
        if model.system_prompt and snapshot.form == "completion":
            raise InputError(f"{model.title} is asked for completions, which have no system prompt.")
        executor.abilities.save(store, snapshot.id)
        store.remember(alias, executor.reported_model)
        return snapshot

    def _ledger(self, model: ModelSettings, context: Context) -> Ledger:
        return Ledger(context.store, keys.batches(self.endpoint(model), model.name, model.snapshot_tag, model.shaping))

    def _uses_batches(self, model: ModelSettings, context: Context) -> bool:
        """A batch that is already sent is collected whatever the settings now say, or it would be paid for twice."""
        return self.has_batches and (model.batch or bool(self._ledger(model, context).entries))

    @contextmanager
    def executor(self, model: ModelSettings, snapshot: Snapshot, context: Context) -> Iterator[Executor]:
        with self._live(model, snapshot, context) as live:
            yield BatchExecutor(live, self._ledger(model, context)) if self._uses_batches(model, context) else live

    def turn(self, model: ModelSettings, snapshot: Snapshot, context: Context) -> Turn:
        if self.has_batches and model.batch:
            return Turn(self._ledger(model, context).key, None)
        return super().turn(model, snapshot, context)

    def takes_temperature(self, model: ModelSettings, snapshot: Snapshot, context: Context) -> bool:
        return "temperature" not in Abilities.of(context.store, snapshot.id).rejected

    def check_temperatures(
        self, model: ModelSettings, snapshot: Snapshot, temperatures: Sequence[float], context: Context
    ) -> str | None:
        if max(temperatures) > (cap := self.highest_temperature(model)):
            raise InputError(f"{model.title} caps the temperature at {cap:g}; lower --temperatures.")
        if len(temperatures) == 1:
            return None
        if not self.takes_temperature(model, snapshot, context):
            raise InputError(f"{model.title} takes no temperature, so it cannot be swept. Give it one temperature.")
        with self._live(model, snapshot, context) as executor:
            return probe.check_sweep(executor, snapshot, max(temperatures))

    def _listed(self, model: ModelSettings, context: Context) -> list[str]:
        with self._line(model, context) as line:
            try:
                return context.session.wait_for(line.client.models())
            except ApiError as error:
                raise InputError(f"{self.endpoint(model)} gives no model list ({error.message}).") from None

    def discover(self, entry: ModelSettings, settle_seconds: float, context: Context) -> Discovery:
        prefix, pattern = split_name(entry.name)
        if not re.search(r"[*?]", pattern):
            return Discovery([entry.name])
        listed = self._listed(entry, context)
        if not (names := [join_name(prefix, name) for name in listed if fnmatchcase(name, pattern)]):
            raise InputError(f"None of the endpoint's {len(listed)} models fits {entry.name}.")
        return Discovery(names)

    def estimate(self, model: ModelSettings, snapshot: Snapshot, jobs: Sequence[Job], context: Context) -> Usage:
        sent = self._ledger(model, context).pending()
        return estimate_calls(context.store, model, snapshot, self.wire, jobs, sent, self.has_batches and model.batch)

    def examine(self, model: ModelSettings, context: Context) -> str:
        snapshot = self.resolve(model, context)
        with self._live(model, snapshot, context) as executor:
            honoured = probe.what_is_honoured(executor, snapshot)
        try:
            honoured["model list"] = bool(self._listed(model, context))
        except VerascopeError:
            honoured["model list"] = False
        state = "accepted" if os.environ.get(model.api_key_env or "") else "not set, and not needed"
        key = f"{model.api_key_env} is {state}" if model.api_key_env else "No key is sent"
        yes, no = (
            ", ".join(name for name in honoured if honoured[name] is wanted) or "none" for wanted in (True, False)
        )
        learnt = executor.abilities.in_words()
        return f"{snapshot.revision}, {snapshot.form} form. {key}. Learnt: {learnt}. Honours: {yes}. No sign of: {no}"

    def forget(self, model: ModelSettings, context: Context) -> None:
        Abilities().save(context.store, self.recall(model, context).id)
