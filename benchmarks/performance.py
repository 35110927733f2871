"""Every figure in docs/performance.md, each benchmark in a process of its own.

Give the path of another Python as an argument, if that is where inspect_ai is installed.
"""

import subprocess
import sys
from pathlib import Path


def main(*peer):
    missed = []
    for script in sorted(Path(__file__).parent.glob("speed_*.py")):
        print(f"\n{script.name}", flush=True)
        if subprocess.call([sys.executable, script, *peer * (script.stem == "speed_gate")]):
            missed.append(script.name)
    print(
        f"\nMissed a target or failed: {', '.join(missed)}" if missed else "\nEvery target was met."
    )
    return not missed


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
