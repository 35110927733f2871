"""The examples in the README and in docs/ run, and print what the page says they print."""

import re
from pathlib import Path

import pytest

import nbeval as nb
from nbeval.records.shown import Shown

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)(?: (\S+))?\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_and_links(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "datasets").symlink_to(ROOT / "datasets")
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for language, file_name, body in BLOCK.findall(text):
        if file_name:
            Path(file_name).write_text(body, encoding="utf-8")
        elif language == "python":
            exec(compile(body, page.name, "exec"), namespace)
        elif language == "text":
            assert body in capsys.readouterr().out
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
        assert (page.parent / target).exists(), target


def test_whatever_is_public_is_in_the_manual():
    manual = " ".join(page.read_text(encoding="utf-8") for page in PAGES)
    results = [nb.Workspace, nb.Case, nb.Trial, *Shown.__subclasses__()]
    assert len(results) > 20
    undocumented = [
        f"{kind.__name__}.{name}"
        for kind in results
        for name in {*dir(kind), *kind.__annotations__}
        if not name.startswith("_") and not re.search(rf"[.`]{name}\b", manual)
    ]
    assert undocumented == []
