"""The workspace. Its methods are thin doors, kept in a file for each subject."""

from nbeval.workspace.engagement import WithEngagement
from nbeval.workspace.judges import WithJudges
from nbeval.workspace.upkeep import WithUpkeep


class Workspace(WithJudges, WithEngagement, WithUpkeep):
    """One DuckDB file of golden sets and runs, which any number of kernels can share.

    There is nothing to close: the file is only held for the moment of each read or write.

    >>> ws = Workspace(":memory:")
    >>> golden = ws.load_cases([{"input": "lima", "expected": "Lima"}])
    >>> ws.run(golden, str.title, name="v1", trials=2).trials["score"].tolist()
    [1.0, 1.0]
    """
