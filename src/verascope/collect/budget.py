"""Keeping API calls within a budget: each holds its worst cost until its real one is known."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING

from verascope.backends.api_errors import ApiError
from verascope.schemas.errors import BudgetSpent, InputError
from verascope.schemas.settings import ModelSettings
from verascope.store.runs import Run

if TYPE_CHECKING:
    from verascope.backends.openai_api import Reply

Bill = Callable[[Awaitable["Reply"]], Awaitable["Reply"]]


class Budget:
    def __init__(self, limit: float | None = None, spent: float = 0.0) -> None:
        self._limit, self.spent = limit, spent
        self._held: list[float] = []
        self._overrun = 0.0
        """The most by which a call has passed its worst case, as when a server adds a prompt of its own."""
        self.attach()

    def attach(self) -> None:
        """Call in each new event loop."""
        self._settled = asyncio.Event()

    @asynccontextmanager
    async def holding(self, model: ModelSettings, most_prompt: int, most_reply: int) -> AsyncIterator[Bill]:
        """Wait until a call fits, and yield what awaits it and counts its cost."""
        worst = model.cost(most_prompt, most_reply) or 0.0
        while self._limit is not None and self.spent + sum(self._held) + worst + self._overrun > self._limit:
            if not self._held:
                raise BudgetSpent(
                    f"Stopped asking {model.name}: the next call could pass the budget of {self._limit:g}. "
                    "Run the same command, with the same budget or a higher one, to go on from what is stored."
                )
            self._settled.clear()
            await self._settled.wait()

        async def bill(call: Awaitable["Reply"]) -> "Reply":
            try:
                reply = await call
            except ApiError as error:
                self.spent += worst * error.may_be_billed
                raise
            read, written = reply.prompt_tokens, reply.completion_tokens
            cost = model.cost(most_prompt if read is None else read, most_reply if written is None else written) or 0
            self.spent, self._overrun = self.spent + cost, max(self._overrun, cost - worst)
            return reply

        self._held.append(held := worst + self._overrun)
        try:
            yield bill
        finally:
            self._held.remove(held)
            self._settled.set()


@contextmanager
def run_budget(run: Run) -> Iterator[Budget]:
    """The run's one budget, carried from step to step in its manifest."""
    budget = Budget(run.settings.budget, run.manifest.get("spent", 0.0))
    try:
        yield budget
    finally:
        run.record(spent=budget.spent)


def check_prices(models: Iterable[ModelSettings], budget: float | None) -> None:
    for model in models:
        if budget is not None and model.is_api and model.cost(0, 0) is None:
            raise InputError(
                f"A budget needs the prices of {model.name}: give --prices IN,OUT, or input_price and output_price."
            )
