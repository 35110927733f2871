"""Calling a task many times at once, with timeouts and retries, journalling as it goes.

Workers call, grade and journal. The calling thread only watches: for timeouts, for an interrupt,
and for a journal that is due to be stored. A worker is one coroutine. For a sync task it never
suspends, so a thread can step it to its end; for an async task it runs on nbeval's own loop.
"""

import asyncio
import inspect
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from nbeval.calls import faults, loop
from nbeval.calls.secrets import Secrets
from nbeval.checks.suite import Suite
from nbeval.judges.judge import Judge
from nbeval.judges.questions import Question, ask
from nbeval.records.errors import InputError
from nbeval.records.judged import Answer
from nbeval.records.output import Output, to_output
from nbeval.runner import grading
from nbeval.runner.judging import Panel
from nbeval.runner.task import Job, Limits, Task
from nbeval.store.journal import Entry, Journal
from nbeval.views.progress import Watcher

_FIRST_TICK, _TICK = 0.005, 0.025
_SLOW_TRIAL = 0.0005  # A task faster than this gains nothing from more workers.
_SYNC_EVERY, _STORE_EVERY, _STORE_BYTES = 1.0, 15.0, 16 * 2**20
_BACKLOG_BYTES = 2 * _STORE_BYTES
_GRACE = 2.0  # How long an interrupt waits for calls that are already paid for.


class _AbandonedError(BaseException):
    """Ends a worker whose call came back after its trial was given up on."""


class _UnansweredError(Exception):
    """A judge is out of reach for now, so the trial's grading is left for a later resume."""


@dataclass(eq=False, slots=True)
class _Worker:
    job: Job
    started: float | None = None  # When the call or the grading in hand began.
    entry: Entry | None = None  # What is known of the trial in hand.
    future: Future[Any] | None = None
    abandoned: bool = False


class Engine:
    def __init__(
        self,
        tasks: Sequence[Task],
        suites: Mapping[str, Suite],
        secrets: Secrets,
        limits: Limits,
        panel: Panel | None = None,
        send: Callable[[Job], Any] | None = None,
    ) -> None:
        """`tasks` has one for each side. With `send`, jobs are done elsewhere, and waited for."""
        self._panel, self._send = panel, send
        self._tasks, self._suites, self._secrets, self._limits = tasks, suites, secrets, limits
        self._on_loop = bool(tasks) and all(task.is_async for task in tasks) and not send
        self._has_own_checks = any(
            c.spec is None for suite in suites.values() for c, _ in suite.tests
        )
        self._lock = threading.Lock()
        self._workers: set[_Worker] = set()
        self._idle = threading.Event()
        self._stopping = threading.Event()
        self._failure: BaseException | None = None
        self._held: Job | None = None  # The next job, while the budget has no room for it.
        self._calls, self._judges = faults.Service(), faults.Service()
        self._synced = self._stored = time.perf_counter()
        self.done = self.errors = 0
        self.outage: str | None = None  # The fault that made the run stop early.

    def run(
        self,
        jobs: Iterator[Job],
        journals: Sequence[Journal],
        progress: Watcher | None,
        on_finish: Callable[[Job, Entry], None] | None = None,
    ) -> None:
        self._jobs, self._journals, self._on_finish = jobs, journals, on_finish
        self._stopping.clear()
        self._idle.clear()
        if self._on_loop:
            loop.replace_if_stuck()
        try:
            self._hire(1)
            self._watch(progress)
        except KeyboardInterrupt:
            self._stopping.set()
            self._idle.wait(_GRACE)
            raise
        finally:
            self._stopping.set()
            with self._lock:
                for worker in list(self._workers):
                    self._abandon(worker)
            if progress:
                progress.show(self.done, self.errors)  # A notebook turns a bar that ends short red.
                progress.close()
        if self._failure:
            raise self._failure

    def _watch(self, progress: Watcher | None) -> None:
        tick, seen = _FIRST_TICK, 0
        while not self._idle.wait(tick):
            now = time.perf_counter()
            self._time_out(now)
            if (self.done - seen) * _SLOW_TRIAL < tick:
                self._hire(self._limits.concurrency - len(self._workers))
            tick, seen = _TICK, self.done
            if progress:
                progress.show(self.done, self.errors)
            is_large = any(journal.size > _STORE_BYTES for journal in self._journals)
            if is_large or now - self._stored > _STORE_EVERY:
                for journal in self._journals:
                    journal.flush()
                self._stored = now
            elif now - self._synced > _SYNC_EVERY:
                for journal in self._journals:
                    journal.sync()
                self._synced = now

    def _hire(self, number: int) -> None:
        """Start up to `number` workers, each with a job in hand."""
        for _ in range(number):
            with self._lock:
                if (job := self._next_job()) is None:
                    if not self._workers:
                        self._idle.set()
                    return
                self._workers.add(worker := _Worker(job))
                self._idle.clear()
            work = self._work(worker, job)
            if self._on_loop:
                worker.future = loop.submit(work)
            else:
                loop.in_thread(partial(_step_to_end, work))

    def _time_out(self, now: float) -> None:
        """A thread cannot be killed, so one that is late is left behind and replaced."""
        if (timeout := self._limits.timeout) is None:
            return
        with self._lock:
            late = [w for w in self._workers if w.started and now - w.started > timeout]
            for worker in late:
                entry = dict(worker.entry or {})
                what = "its checks" if "output" in entry else "the task"
                error = f"timeout: {what} took more than {timeout:g} s"
                self._finish(worker, {"seconds": timeout} | entry | {"error": error})
                self._abandon(worker)
        if late:
            if self._on_loop:
                loop.replace_if_stuck()
            self._hire(len(late))

    def _abandon(self, worker: _Worker) -> None:
        worker.abandoned = True
        self._workers.discard(worker)
        if worker.future:
            worker.future.cancel()

    def _next_job(self) -> Job | None:
        if self._stopping.is_set():
            return None
        job, self._held = self._held or next(self._jobs, None), None
        meter = self._limits.meter
        if meter and job and not meter.admit(self._most_calls(job)):
            job, self._held = None, job
        return job

    def _most_calls(self, job: Job) -> int:
        questions = sum(len(check.judge.tasks) for check, _ in self._suites[job.case.id].judges)
        return questions + (job.stored is None)

    async def _work(self, worker: _Worker, job: Job | None) -> None:
        try:
            while job:
                entry = self._sent(worker, job) if self._send else await self._perform(worker, job)
                with self._lock:
                    if worker.abandoned:
                        return
                    worker.started = None
                    self._finish(worker, entry)
                    if job := self._next_job():
                        worker.job = job
                while job and self._journals[job.side].size > _BACKLOG_BYTES:
                    if not await self._pause(_FIRST_TICK):  # The task outpaces the database.
                        return
        except BaseException as error:
            if not worker.abandoned:  # A full disk, or a task that raised KeyboardInterrupt.
                self._failure = self._failure or error
                self._stopping.set()
        finally:
            with self._lock:
                self._workers.discard(worker)
                if not self._workers and not worker.abandoned:
                    self._idle.set()

    def _finish(self, worker: _Worker, entry: Entry) -> None:
        job = worker.job
        self._write(job, entry)
        if self._on_finish:
            self._on_finish(job, entry)
        self.done += 1
        self.errors += entry.get("error") is not None
        if meter := self._limits.meter:
            spent = grading.spent_by(entry, job.stored)
            meter.settle(self._most_calls(job), spent, is_answered="output" in entry)

    def _write(self, job: Job, entry: Entry) -> None:
        self._journals[job.side].write(entry | {"extras": job.design} if job.design else entry)

    def _sent(self, worker: _Worker, job: Job) -> Entry:
        """The worker over there keeps the time, since a job may first wait in a queue."""
        assert self._send
        blank = job.stored or {"case_id": job.case.id, "trial": job.index}
        try:
            worker.future = self._send(job)
            entry: Entry = worker.future.result()
        except InputError:
            raise
        except Exception as error:
            fault = grading.describe(error, self._secrets)
            if type(error).__name__ == "KilledWorker":  # It took down each worker that tried it.
                return blank | {"error": fault, "pending": None}
            self._stop_for(fault)
            return blank | {"error": fault, "pending": "grade" if job.stored else "call"}
        if not entry.get("pending"):
            self._calls.answered()
        elif self._calls.is_down(job.case.id):
            self._stop_for(entry["error"])
        return entry

    def _stop_for(self, outage: str) -> None:
        self.outage = outage
        self._stopping.set()

    async def _perform(self, worker: _Worker, job: Job) -> Entry:
        """One trial from start to end: the call, with its retries, and then its checks."""
        if job.stored is not None:
            entry = job.stored | {"pending": None, "error": None}
            return await self._graded(worker, entry, grading.stored_output(entry))
        task, tries = self._tasks[job.side], faults.Tries(self._calls, self._calls.answers)
        while True:
            trial = task.trial_for(job)
            worker.entry = blank = {"case_id": job.case.id, "trial": job.index}
            worker.started = started = time.perf_counter()
            try:
                result = task.call(job.case, trial)
                if self._on_loop:
                    result = await result
                elif type(result) is not str and inspect.isawaitable(result):
                    worker.future = loop.submit(result)  # A plain function gave a coroutine.
                    result = worker.future.result()
                output = to_output(result)
            except (Exception, SystemExit, asyncio.CancelledError) as caught:
                error = caught
            else:
                output.seconds = time.perf_counter() - started
                if trial:
                    output.files, output.folder = trial._files(), trial._used_folder
                return await self._graded(worker, self._answered(worker, job, output), output)
            finally:
                if trial:
                    trial._clean_up()
            failed = blank | {"seconds": time.perf_counter() - started}
            failed["error"] = grading.describe(error, self._secrets)
            if not faults.is_transient(error):
                return failed
            if not await self._wait_to_retry(worker, error, tries):
                return failed | {"pending": "call"}

    def _answered(self, worker: _Worker, job: Job, output: Output) -> Entry:
        self._calls.answered()
        entry = grading.to_entry(job.case.id, job.index, output, self._secrets)
        if self._has_own_checks or self._panel:
            self._keep(worker, entry)  # Such checks may be slow, and the output is paid for.
        return entry

    def _keep(self, worker: _Worker, entry: Entry) -> None:
        with self._lock:
            if worker.abandoned:
                raise _AbandonedError
            self._write(worker.job, entry | {"pending": "grade", "error": grading.UNGRADED})

    async def _graded(self, worker: _Worker, entry: Entry, output: Output) -> Entry:
        suite = self._suites[entry["case_id"]]
        worker.started, worker.entry = time.perf_counter(), entry
        if self._on_loop and self._has_own_checks:
            grades = await loop.off_loop(partial(grading.grade, output, suite, self._secrets))
        else:
            grades = grading.grade(output, suite, self._secrets)
        if not suite.judges:
            return dict(entry, checks=suite.names, grades=grades)
        assert self._panel
        asking, keep = partial(self._ask, worker), partial(self._keep, worker, entry)
        try:
            judged = await self._panel.grades(entry, output, suite, grades, asking, keep)
        except _UnansweredError as fault:
            return entry | {"pending": "grade", "error": f"the judge did not answer: {fault}"}
        return {**entry, "checks": (*suite.names, *judged), "grades": [*grades, *judged.values()]}

    async def _ask(self, worker: _Worker, judge: Judge, question: Question) -> Answer:
        tries = faults.Tries(self._judges, self._judges.answers)
        while True:
            worker.started = time.perf_counter()
            try:
                if self._on_loop:
                    answer = await ask(judge.model, question)
                else:
                    worker.future = loop.submit(ask(judge.model, question))
                    answer = worker.future.result()
            except (Exception, SystemExit) as error:
                fault = grading.describe(error, self._secrets)
                if not faults.is_transient(error):
                    return Answer(error=fault)
                if not await self._wait_to_retry(worker, error, tries):
                    raise _UnansweredError(fault) from None
            else:
                self._judges.answered()
                return answer

    async def _wait_to_retry(
        self, worker: _Worker, error: BaseException, tries: faults.Tries
    ) -> bool:
        """Wait out a transient fault. False means: leave this trial for a later resume."""
        with self._lock:
            if worker.abandoned:
                raise _AbandonedError
            worker.started = None
        service = tries.service
        if faults.is_rate_limit(error) and tries.answers_seen < service.answers:
            # Other calls are getting through, so this one has only to queue.
            tries.attempt, tries.answers_seen = 0, service.answers
        wait = faults.wait_before_retry(error, tries.attempt)
        tries.attempt += 1
        if tries.attempt > self._limits.retries or wait > faults.LONGEST_WAIT:
            if service.is_down(worker.job.case.id) or wait > faults.LONGEST_WAIT:
                self._stop_for(grading.describe(error, self._secrets))
            return False
        return await self._pause(wait)

    async def _pause(self, seconds: float) -> bool:
        """False if the run is stopping."""
        until = time.perf_counter() + seconds
        while (left := until - time.perf_counter()) > 0 and not self._stopping.is_set():
            if self._on_loop:
                await asyncio.sleep(min(left, 0.1))
            else:
                self._stopping.wait(left)
        return not self._stopping.is_set()


def _step_to_end(work: Any) -> None:
    with suppress(StopIteration):
        work.send(None)
