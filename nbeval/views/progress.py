"""A progress bar that appears only once there is something to wait for."""

import time
from typing import Any, Protocol

_PATIENCE = 0.5  # Seconds.


class Watcher(Protocol):
    def show(self, done: int, errors: int) -> None: ...

    def close(self) -> None: ...


class Progress:
    def __init__(self, label: str, total: int, already: int = 0) -> None:
        self._label, self._total, self._already = label, total, already
        self._started = time.monotonic()
        self._bar: Any = None

    def show(self, done: int, errors: int) -> None:
        if self._bar is None:
            if time.monotonic() - self._started < _PATIENCE:
                return
            from tqdm.auto import tqdm

            self._bar = tqdm(
                desc=self._label,
                total=self._already + self._total,
                initial=self._already + done,
                unit="trial",
                leave=False,
                disable=None,  # Not in a log file.
            )
        if errors:
            self._bar.set_postfix(errors=errors, refresh=False)
        self._bar.update(self._already + done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
