"""How often the gate fails an unchanged system, and catches a changed one. All simulated."""

import contextlib
import io
import sys
import tempfile
from pathlib import Path

import numpy as np

import nbeval as nb

REPEATS = int(sys.argv[1]) if sys.argv[1:] else 1000
CASES = [
    {"id": i, "input": i, "expected": True, "topic": f"t{i % 5}", "smoke": i % 10 in (0, 4, 7)}
    for i in range(50)
]
# Case 0 is steady and case 1 always fails. A third of the cases are flaky, or in the last world
# all.
THIRD, ALL = 17, 48
SCENARIOS = [
    ("Unchanged: fails", THIRD, "full", (1, 0)),
    ("Unchanged, smoke: fails", THIRD, "smoke", (1, 0)),
    ("One case falls to 40% as another is fixed: named", THIRD, "full", (0.4, 1)),
    ("A steady case breaks, smoke: named", THIRD, "smoke", (0, 0)),
    ("Unchanged, nearly all cases flaky: fails", ALL, "full", (1, 0)),
]


def outcomes(rng, flaky, baseline):
    rates, streams = np.append([1, 0, *[1] * (48 - flaky)], rng.beta(2, 1.5, flaky)), rng.spawn(50)

    def task(case):
        return streams[case].random() < rates[case]

    ws = nb.Workspace(":memory:")
    golden = ws.load_cases(CASES)
    ws.promote(ws.run(golden, task, name="good", trials=10), baseline=baseline)
    for name, _, tier, changed in (own for own in SCENARIOS if own[1] == flaky):
        rates[:2] = changed
        result = ws.gate(golden, task, tier=tier, baseline=baseline)
        is_named = any(own[:2] == ("regressed case", "0") for own in result.failures)
        yield name, (is_named if name.endswith("named") else not result.passed, result.retests)


seen, rng = {own[0]: [] for own in SCENARIOS}, np.random.default_rng(0)
with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
    for flaky in (THIRD, ALL) * REPEATS:
        for name, outcome in outcomes(rng, flaky, Path(folder, "baseline.json")):
            seen[name].append(outcome)
for name, own in seen.items():
    print("{:<52} {:6.1%}, with {:.0f} retests".format(name, *np.mean(own, axis=0)))
