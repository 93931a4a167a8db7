"""A backend in one child process, so that a run on API models needs neither Ray nor torch in its own."""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from verascope.backends.protocols import Recipe
from verascope.collect.pool import InProcessPool
from verascope.schemas.errors import InputError, VerascopeError


class ChildPool:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._child: Any = None

    def map(self, method: str, batches: Iterable[Sequence[Any]]) -> Iterator[tuple[Sequence[Any], list[Any]]]:
        for batch in batches:
            self._child = self._child or subprocess.Popen(
                [sys.executable, "-m", __name__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
            )
            try:
                pickle.dump((self._recipe, method, batch), self._child.stdin)
                self._child.stdin.flush()
                results = pickle.load(self._child.stdout)
            except (EOFError, BrokenPipeError):
                raise VerascopeError(
                    "A model's process died, perhaps out of memory. Run the same command to go on from what is stored."
                ) from None
            if isinstance(results, VerascopeError):
                raise results
            yield batch, results

    def close(self) -> None:
        if self._child:
            self._child.kill()
            self._child.communicate()
            self._child = None


def _serve() -> None:
    # Whatever a library prints must not end up among the results.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    pool = None
    with suppress(EOFError, BrokenPipeError):
        while True:
            recipe, method, batch = pickle.load(sys.stdin.buffer)
            pool = pool or InProcessPool(recipe)
            results: list[Any] | VerascopeError
            try:
                ((_, results),) = pool.map(method, [batch])
            except ImportError as error:
                results = InputError(f"A local model cannot be loaded: {error}.")
            except Exception as error:  # Reported by the parent, as one line.
                results = error if isinstance(error, VerascopeError) else VerascopeError(f"A model failed: {error!r}")
            pickle.dump(results, replies)
            replies.flush()


if __name__ == "__main__":
    _serve()
