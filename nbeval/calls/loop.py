"""An event loop of nbeval's own, so that async tasks run from plain code and inside a kernel alike.

The user's loop is never touched. Ours outlives a run, because an async client that a notebook
made once stays bound to the loop on which it was first used.
"""

import asyncio
import threading
from collections.abc import Awaitable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")

_loops: list[asyncio.AbstractEventLoop] = []
_lock = threading.Lock()


def submit(awaitable: Awaitable[T]) -> Future[T]:
    """Start `awaitable` in the background. Cancelling the future cancels it."""

    async def wait() -> T:
        return await awaitable

    with _lock:
        if not _loops:
            _loops.append(asyncio.new_event_loop())
            threading.Thread(target=_loops[0].run_forever, name="nbeval-loop", daemon=True).start()
        return asyncio.run_coroutine_threadsafe(wait(), _loops[0])


def replace_if_stuck(patience: float = 2.0) -> None:
    """Give up on a loop that a blocking call has frozen, or that a fork has left behind."""
    with _lock:
        alive = threading.Event()
        if _loops:
            _loops[0].call_soon_threadsafe(alive.set)
            if not alive.wait(patience):
                _loops.clear()
