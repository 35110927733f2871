"""Putting many questions to a judge outside a run, with a run's journal, retries and resume."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import orjson

from nbeval.checks.suite import Suite
from nbeval.judges.questions import Answers, Question, ask
from nbeval.records.case import Case
from nbeval.records.errors import count
from nbeval.records.judged import Answer
from nbeval.records.output import Output
from nbeval.records.values import to_json
from nbeval.runner.engine import Engine
from nbeval.runner.judge_versions import TrackedJudge
from nbeval.runner.runs import new_record
from nbeval.runner.task import Job, Limits, Task
from nbeval.store.store import Store
from nbeval.views.progress import Progress


@dataclass(frozen=True)
class Asked:
    answers: Answers
    run_id: int  # Of the first run that holds them. Any that resumed it are its children.


def ask_all(
    store: Store,
    tracked: TrackedJudge,
    purpose: str,
    asked: Iterable[tuple[Question, int]],
    limits: Limits,
    resume: bool,
) -> Asked:
    """Each question comes with the number of its asking. One that occurs twice is asked once."""
    judge, wanted = tracked.judge, {(question.key, turn): question for question, turn in asked}
    name = f"{purpose} {judge.name} {tracked.model_version}"
    last = store.judgings_named(name)[-1:] if resume else []
    first = (last[0].parent or last[0].run_id) if last else None
    # Answers that are taken over cost nothing this time.
    earlier = answers_of(store, first) if first else {}
    known = {key: replace(answer, spent={}) for key, answer in earlier.items()}
    jobs = [Job(Case(key, key), turn) for key, turn in wanted if (key, turn) not in known]
    tracked.enrol()
    if first and not jobs:
        return Asked(Answers(known), first)
    questions = {key: question for (key, _), question in wanted.items()}

    async def answer(key: str) -> Output:
        found = await ask(judge.model, questions[key])
        usage = {name: found.spent.get(name) for name in ("input_tokens", "output_tokens", "cost")}
        return Output(to_json(found), **usage)  # type: ignore[arg-type]

    fresh = new_record(name, "judging", parent=first, judges={judge.name: tracked.summary()})
    record = store.add_run(fresh, None)
    engine = Engine(
        [Task(answer, 0)], dict.fromkeys(questions, Suite((), [])), tracked.secrets, limits
    )
    try:
        with store.journal(record) as journal:
            engine.run(iter(jobs), [journal], Progress(judge.name, len(jobs)))
    except KeyboardInterrupt:
        kept = count(engine.done, "answer")
        print(f"{judge.name}: interrupted; {kept} kept. Call it again with resume=True to finish.")
        raise
    finally:
        tracked.note_drift()
    first = first or record.run_id
    faults = store.source_of(record).whole().trials["error"].drop_nulls()
    fault = engine.outage or (faults[0] if len(faults) else None)
    return Asked(Answers(answers_of(store, first) | known, fault), first)


def answers_of(store: Store, run_id: int) -> dict[tuple[str, int], Answer]:
    records = [store.run_with_id(run_id), *store.children_of(run_id, "judging")]
    return {
        (key, turn): Answer(**orjson.loads(text))
        for record in records
        for key, turn, text in store.source_of(record)
        .whole()
        .trials.select("case_id", "trial", "output")
        .drop_nulls()
        .iter_rows()
    }
