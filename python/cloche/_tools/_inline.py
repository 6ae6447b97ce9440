"""Work that a worker thread hands to the thread that is waiting for the run."""

from __future__ import annotations

import queue
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class InlineWork(Generic[T]):
    """This takes no lock. A Future does, and a KeyboardInterrupt can leave that one held."""

    def __init__(self, function: Callable[[], T]) -> None:
        self._function = function
        self._is_cancelled = False
        self._endings: queue.SimpleQueue[tuple[Any, Exception | None]] = queue.SimpleQueue()

    def run(self) -> None:
        if self._is_cancelled:
            return
        try:
            self._endings.put((self._function(), None))
        except Exception as error:
            self._endings.put((None, error))
        except BaseException as error:  # such as KeyboardInterrupt, which is the caller's to see
            reason = f"it was interrupted by {type(error).__name__}"
            self._endings.put((None, ConnectionAbortedError(reason)))
            raise

    def cancel(self) -> None:
        """End the wait for the result. A function that has begun still runs to its end."""
        self._is_cancelled = True
        self._endings.put((None, CancelledError()))

    def result(self) -> T:
        value, error = self._endings.get()
        if error is not None:
            raise error
        return value  # type: ignore[no-any-return]
