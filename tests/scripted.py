"""Made-up posts whose quality is written in them, and judges scripted to read it or not."""

import random
import re

import pandas as pd

import nbeval as nb

LEVELS = {1: "No point to it.", 10: "One clear point."}
BUCKET_QUALITY = {"top": 9, "middle": 6, "bottom": 3}


def posts(n=18, seed=0):
    rng = random.Random(seed)
    buckets = [list(BUCKET_QUALITY)[i % 3] for i in range(n)]
    return pd.DataFrame(
        {
            "id": [f"post-{i}" for i in range(n)],
            "text": [
                f"No. {i} quality={BUCKET_QUALITY[own]} " + "word " * rng.randrange(5, 200)
                for i, own in enumerate(buckets)
            ],
            "bucket": buckets,
            "reason": [f"private reason {i}." for i in range(n)],
        }
    )


def passes(n=60, share=0.5):
    table = posts(n)
    good = [i < n * share for i in range(n)]
    texts = [
        re.sub(r"=\d", "=9" if ok else "=3", t) for t, ok in zip(table.text, good, strict=True)
    ]
    return pd.DataFrame({"id": table.id, "text": texts, "label": good})


def shown(prompt, tag="output"):
    return re.search(rf"(?s)<({tag}(?:-\w+)?)>\n(.*)\n</\1>", prompt)[2]


def quality(text):
    return int(re.search(r"quality=(\d+)", text)[1])


def scoring(score, **options):
    def model(prompt):
        return {"verdict": score(shown(prompt)), "reason": "scripted"}

    options = {"name": "quality", "model": model} | options
    return nb.judges.rubric({"clarity": LEVELS, "use": LEVELS}, **options)


def passing(is_good, **options):
    def model(prompt):
        return "Yes." if is_good(shown(prompt)) else "No. It is weak."

    return nb.judges.yes_no("Is it good?", **{"name": "good", "model": model} | options)


def choosing(prefers_a, **options):
    def model(prompt):
        is_a = prefers_a(shown(prompt, "output_a"), shown(prompt, "output_b"))
        return {"verdict": "A" if is_a else "B", "reason": "scripted"}

    return nb.judges.pairwise("Which is better?", **{"name": "better", "model": model} | options)


def plain(ws, n=1, **fields):
    return ws.load_cases([{"id": f"c{i}", "input": f"q{i}", **fields} for i in range(n)])
