"""The gate as a pytest fixture."""

from collections.abc import Callable
from typing import Any

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--nbeval-tier", choices=("smoke", "full"), help="The tier of nbeval_gate.")


@pytest.fixture
def nbeval_gate(request: pytest.FixtureRequest) -> Callable[..., Any]:
    """Call it to fail the test unless the gate passes. It takes what [tool.nbeval] does."""
    # Imported here, so that a test suite which does not use it does not wait for it.
    from nbeval.configured import run_gate
    from nbeval.gate.settings import settings_for

    def gate(
        cases: Any = None, task: Any = None, *, trials: int | None = None, **options: Any
    ) -> Any:
        __tracebackhide__ = True
        options.setdefault("tier", request.config.getoption("--nbeval-tier"))
        given = {"cases": cases, "task": task, "gate_trials": trials, **options}
        _, result = run_gate(settings_for(request.config.rootpath, **given))
        if not result.passed:
            pytest.fail(repr(result), pytrace=False)
        print(result)
        return result

    return gate
