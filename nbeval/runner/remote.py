"""Trials on an executor or a Dask cluster. Workers call and grade; only the driver writes."""

import pickle
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from nbeval.calls.secrets import Secrets
from nbeval.checks.check import Check
from nbeval.checks.suite import Suite, suites_for
from nbeval.records.errors import InputError, clip
from nbeval.runner.engine import Engine
from nbeval.runner.judging import Panel
from nbeval.runner.task import Job, Limits, Task
from nbeval.store.journal import Entry, Journal


@dataclass(frozen=True)
class WorkerKit:
    """All that a worker needs besides its job."""

    tasks: Sequence[Task]
    checks: Sequence[Check]
    secrets: Secrets
    limits: Limits
    panel: Panel | None


def needs_pickling(executor: object) -> bool:
    return not isinstance(executor, ThreadPoolExecutor | None)


def sender(kit: WorkerKit, suites: Mapping[str, Suite]) -> Callable[[Job], Any]:
    """A function that starts one job on the executor, and gives its future."""
    executor = kit.limits.executor
    packed: Any = replace(kit, limits=replace(kit.limits, meter=None, executor=None))
    options: dict[str, Any] = {}
    if needs_pickling(executor):
        packed = pickled(packed)
    if not isinstance(executor, Executor):
        # Dask sends it to each worker once, and can make it again if they are lost.
        packed, options = executor.submit(bytes, packed), {"pure": False}

    def send(job: Job) -> Any:
        suite = suites[job.case.id]
        used = {id(check.test) for check, _ in (*suite.tests, *suite.judges)}
        chosen = [place for place, check in enumerate(kit.checks) if id(check.test) in used]
        return executor.submit(perform, packed, _Sealed(job, chosen), **options)

    return send


@dataclass(frozen=True)
class _Sealed:
    """Dask would look inside a bare tuple or dict, and take some inputs for keys of its own."""

    job: Job
    checks: Sequence[int]


def perform(packed: WorkerKit | bytes, sealed: _Sealed) -> Entry:
    """One trial from start to end, with the same retries and timeout as at home."""
    kit, job = _unpickled(packed) if isinstance(packed, bytes) else packed, sealed.job
    _, suites = suites_for([job.case], [kit.checks[place] for place in sealed.checks])
    entries: list[Entry] = []
    journal = Journal(None, "", entries.extend)
    engine = Engine(kit.tasks, suites, kit.secrets, kit.limits, kit.panel)
    engine.run(iter([job]), [journal] * (job.side + 1), None)
    journal.flush()
    return entries[-1]


def pickled(value: object) -> bytes:
    import cloudpickle  # Unlike pickle, it carries functions that were defined in a notebook.

    try:
        return bytes(cloudpickle.dumps(value))
    except (TypeError, ValueError, pickle.PicklingError) as error:
        raise InputError(
            f"The task or a check cannot be sent to another process: {clip(str(error), 200)}. "
            "Make clients and connections inside the function, or use a ThreadPoolExecutor."
        ) from None


@lru_cache(maxsize=2)
def _unpickled(packed: bytes) -> WorkerKit:
    kit: WorkerKit = pickle.loads(packed)
    return kit
