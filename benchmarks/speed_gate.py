"""A smoke gate of 15 instant cases as a whole process, beside just importing inspect_ai.

Give the path of another Python as an argument, if that is where inspect_ai is installed.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import faster, side_by_side


def main(peer=sys.executable):
    with tempfile.TemporaryDirectory() as folder:

        def run(*command):
            subprocess.run(command, cwd=folder, check=True, capture_output=True)

        def nbeval(*arguments, workspace):
            run(sys.executable, "-m", "nbeval", *arguments, "--workspace", workspace)

        cases = [{"input": f"question {i}", "fact": f"{i}", "smoke": i < 15} for i in range(50)]
        Path(folder, "cases.yaml").write_text(json.dumps(cases))
        Path(folder, "app.py").write_text("def answer(question):\n    return question\n")
        task = "cases.yaml", "app:answer"
        nbeval("run", *task, "--name", "good", "--trials", "10", workspace="own.duckdb")
        nbeval("promote", "good", workspace="own.duckdb")
        fresh = (f"{number}.duckdb" for number in range(99))  # CI starts with no workspace.
        ours, theirs = side_by_side(
            lambda: nbeval("gate", *task, "--tier", "smoke", workspace=next(fresh)),
            lambda: run(peer, "-c", "import inspect_ai"),
            rounds=7,
        )
    return faster("smoke gate, 15 cases, whole process", ours, "import inspect_ai", theirs, 1)


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
