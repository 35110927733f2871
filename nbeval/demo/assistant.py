"""A small support assistant in two versions. It finds a passage, and samples as a model does."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from nbeval.records.output import Output, Trial

# A wheel carries the files beside this one; a clone keeps them in datasets/.
_HERE = Path(__file__).parent
DATA = _HERE / "support" if (_HERE / "support").is_dir() else _HERE.parents[1] / "datasets/support"


def read_handbook() -> list[tuple[str, str]]:
    """Each passage with the title of its section."""
    _, *sections = (DATA / "handbook.md").read_text(encoding="utf-8").split("\n## ")
    blocks = [section.split("\n") for section in sections]
    return [(title.lower(), line) for title, *lines in blocks for line in lines if line]


def make_assistant(*, temperature: float, **search: Any) -> Callable[[str, Trial], Output]:
    """An assistant whose search is a `TfidfVectorizer(**search)`."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    handbook = read_handbook()
    vectorizer = TfidfVectorizer(**search)
    passages = vectorizer.fit_transform([passage for _, passage in handbook]).toarray()

    def answer(question: str, trial: Trial) -> Output:
        likeness = passages @ vectorizer.transform([question]).toarray()[0]
        # The best of the scores plus Gumbel noise is a draw from their softmax.
        luck = np.random.default_rng(trial.seed).gumbel(size=likeness.size)
        section, passage = handbook[int(np.argmax(likeness / temperature + luck))]
        return Output(f"{passage} [{section}]", sources=[section])

    return answer
