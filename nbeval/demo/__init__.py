"""`nbeval demo`: the whole path, on an assistant that needs no key and no network."""

from nbeval.analysis.compare import Comparison, compare
from nbeval.demo.assistant import DATA, make_assistant
from nbeval.workspace import Workspace

__all__ = ["DATA", "make_assistant", "run_demo"]


def run_demo(ws: Workspace) -> Comparison:
    golden = ws.load_cases(DATA / "cases.yaml", name="support")
    print(
        f"A support assistant answers {len(golden)} questions from a handbook, five times each.\n"
        "v1 searches by whole words. v2 searches by parts of words, so 'charge' finds 'charged'.\n"
    )
    v1 = ws.run(golden, make_assistant(temperature=0.04), name="v1")
    by_parts = make_assistant(temperature=0.04, analyzer="char_wb", ngram_range=(3, 5))
    v2 = ws.run(golden, by_parts, name="v2")
    change = compare(v1, v2)
    print(change)
    return change
