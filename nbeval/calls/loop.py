"""An event loop of nbeval's own, so that async tasks run from plain code and inside a kernel alike.

The user's loop is never touched. Ours outlives a run, because an async client that a notebook
made once stays bound to the loop on which it was first used.
"""

import asyncio
import contextvars
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, TypeVar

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


def in_thread(function: Callable[[], object]) -> None:
    """A daemon, unlike a pool's thread, cannot keep the process alive when a call hangs."""
    threading.Thread(target=contextvars.copy_context().run, args=[function], daemon=True).start()


def off_loop(function: Callable[[], Any]) -> Awaitable[Any]:
    """Run a call that may block without holding up the loop's other calls."""
    future: Future[Any] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(error)

    in_thread(run)
    return asyncio.wrap_future(future)
