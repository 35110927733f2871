"""Record the model's verdicts on its own answers. Usage: python record_judge.py URL"""

import json
import sys
from pathlib import Path

import nbeval as nb

HERE = Path(__file__).parent
ws = nb.Workspace(":memory:")
labels = ws.load_labels(HERE / "labels.csv")
judge = nb.judges.reference(
    name="correct",
    model="SmolLM2-360M-Instruct",
    base_url=sys.argv[1],
    temperature=0,
    max_tokens=40,
    same_family=True,
)
calibration = ws.calibrate(judge, labels, concurrency=2)
print(calibration)
asked = calibration.replies.query("grading == 0")
outputs = asked["question"].str.extract(r"(?s)<output>\n(.*)\n</output>")[0]
replies = dict(sorted(zip(outputs, asked["replies"].str[-1], strict=True)))
(HERE / "verdicts.json").write_text(json.dumps(replies, indent=1, ensure_ascii=False) + "\n")
