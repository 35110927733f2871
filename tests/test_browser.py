"""What a user sees: in real JupyterLab, and in the report, in headless Chromium."""

import json
import random

import nbformat
import pytest
from browser import new_page
from helpers import cli, table
from nbclient import NotebookClient
from playwright.sync_api import expect
from rapidfuzz.distance import LCSseq

import nbeval as nb
from nbeval.views.html import page_script

STORY = """
import nbeval as nb
ws = nb.Workspace(":memory:")
names = ["deposit", "keys", "rent", *(f"steady-{i:02}" for i in range(60))]
golden = ws.load_cases([{"id": n, "input": n, "fact": "21 days", "topic": n[:6]} for n in names])

def old(q):
    calls = [("find", {"flat": 3}), "pay"]
    return nb.Output(f"The {q} comes back within 21 days.", tool_calls=calls)

def new(q, trial):
    is_wrong = q == "deposit" or (q == "keys" and trial.index == 3)
    text = f"The {q} comes back within {90 + trial.index if is_wrong else 21} days."
    calls = ["log", ("find", {"flat": 4}), "pay"]
    return nb.Output(text + " Sorry!" * (q == "rent"), tool_calls=calls)

checks = [nb.check(nb.checks.forbids("sorry"), apart=True)]
v1 = ws.run(golden, old, name="v1", checks=checks)
change = nb.compare(v1, ws.run(golden, new, name="v2", checks=checks))
"""

HOSTILE = """
import nbeval as nb
X = "Was $9, now $7 <b> </script><img src=x onerror=window.hacked=1> \\\\(x\\\\)"
ws = nb.Workspace(":memory:")
rows = [{"id": i + X, "input": X, "fact": X, "metadata": {X: X + str(i < "2")}} for i in "0123"]
golden = ws.load_cases(rows, name=X)

def task(text):
    def answer(q, trial):
        if trial.index == 5:
            raise ValueError(X)
        calls = [{"name": X, "arguments": {X: text}, "result": X}]
        return nb.Output(text, tool_calls=calls, sources=[X], components={X: X})
    return answer

checks = {X: lambda output: (X in output, X)}
runs = [
    ws.run(golden, task(text), name=X + name, trials=6, checks=checks, params={X: name})
    for name, text in (("a", X), ("b", "Was $9, now $8 <b>"))
]
change, noise = nb.compare(*runs), nb.noise(runs[0])
ranking = nb.rank({run.name: run for run in runs})
charts = [*map(change.chart, ("change", "checks", "slices", "cases")), noise.chart()]
charts += [ranking.chart(), ws.chart(), ws.chart("cost")]
"""


def defined(code):
    namespace = {"__name__": "__main__"}
    exec(code, namespace)
    return namespace


def use_the_explorer(page):
    rows, title = page.locator(".nbx-row"), page.locator(".nbx-title .nbx-id")
    old, new = (page.locator(f".nbx-outputs [data-side='{side}']") for side in (0, 1))
    expect(title).to_have_text("deposit")
    expect(page.locator(".nbeval-card").first).to_contain_text("v2 is worse than v1")
    expect(rows.first.locator(".nbx-mark")).to_have_text(["✓"] * 5 + ["✗"] * 5)
    expect(old.locator("del")).to_have_text("21")
    expect(new.locator("ins")).to_have_text("90")
    expect(page.locator(".nbx-reason")).to_have_text("does not say '21 days'")
    expect(page.locator(".nbx-step")).to_have_text(
        ["", "1log ", '1find {"flat": 3}', '2find {"flat": 4}', "2pay ", "3pay "]
    )

    page.locator(".nbx-picker[data-side='1'] button").nth(2).click()
    expect(new.locator("ins")).to_have_text("92")
    page.keyboard.press("ArrowRight")
    expect(new.locator("ins")).to_have_text("93")
    page.keyboard.press("ArrowDown")
    expect(title).to_have_text("keys")
    expect(new.locator("ins")).to_have_text("93")  # It opens on the one trial that failed.
    rows.nth(49).click()
    expect(title).to_have_text("steady-46")
    page.keyboard.press("ArrowDown")
    expect(title).to_have_text("steady-47")
    expect(rows).to_have_count(13)

    page.get_by_role("button", name="dropped 1").click()
    expect(rows.locator(".nbx-id")).to_have_text(["keys"])
    page.get_by_role("button", name="all 63").click()
    page.get_by_label("Check", exact=True).select_option("forbids")
    expect(rows.locator(".nbx-id")).to_have_text(["rent"])
    page.get_by_label("Check", exact=True).select_option("")
    page.get_by_label("Tag", exact=True).select_option(label="topic: deposi")
    expect(rows.locator(".nbx-id")).to_have_text(["deposit"])
    page.get_by_label("Tag", exact=True).select_option(label="Any tag")

    page.get_by_role("button", name="Trial grid").click()
    page.locator(".nbx-grid [aria-label^='7. steady-03']").first.click()
    expect(title).to_have_text("steady-03")
    search = page.locator(".nbx-filters").get_by_label("Search")
    search.fill("no such words")
    expect(page.locator(".nbx-empty")).to_be_visible()
    search.fill("WITHIN 93")
    expect(rows.locator(".nbx-id")).to_have_text(["deposit", "keys"])


def test_the_explorer_in_jupyterlab(lab, page):
    lab.run(page, STORY, "explorer = change.explore()\nexplorer")
    use_the_explorer(page)
    assert (
        lab.execute(page, "print(*explorer.selection.case_id, explorer.case_id)")
        == "deposit keys deposit"
    )
    lab.execute(page, "explorer.case_id = 'rent'")
    expect(page.locator(".nbx-outputs ins")).to_have_text("Sorry!")
    expect(page.locator(".nbx-filters").get_by_label("Search")).to_have_value("")


def test_the_explorer_in_a_report(page, tmp_path):
    page.goto(defined(STORY)["change"].to_html(tmp_path / "report.html").as_uri())
    use_the_explorer(page)
    expect(page.locator(".charts svg")).to_have_count(3)
    assert page.faults == []


def test_a_single_run_explores_the_same_way_and_charts_are_drawn(lab, page):
    lab.run(page, STORY, "ws['v2'].explore()", "change.chart().properties(title='Mine')")
    page.get_by_role("button", name="flaky 1").click()
    expect(page.locator(".nbx-outputs :is(del, ins)")).to_have_text(["21", "93"])
    expect(page.locator(".jp-OutputArea svg.marks")).to_contain_text("Mine")


def assert_only_text(page, within):
    shown = page.locator(within)
    assert shown.locator("img[src=x], mjx-container, .MathJax").count() == 0
    assert page.evaluate("window.hacked") is None
    assert "Was $9, now $7 <b> </script><img" in " ".join(shown.all_text_contents())


def test_markup_and_dollars_stay_text_in_every_view(lab, page, tmp_path):
    views = [
        "change.explore()",
        "golden",
        "runs[0]",
        "change",
        "noise",
        "ranking",
        "ws.retest(change)",
        "display(*charts)",
    ]
    lab.run(page, HOSTILE, *views)
    expect(page.locator(".jp-OutputArea svg.marks")).to_have_count(8)
    page.get_by_role("button", name="Trial grid").click()
    expect(page.locator(".nbx-grid svg")).to_be_visible()
    expect(page.locator(".nbx-outputs [data-side='1']").first).to_have_text("Was $9, now $8 <b>")
    assert_only_text(page, ".jp-OutputArea")

    page.goto(defined(HOSTILE)["change"].to_html(tmp_path / "report.html").as_uri())
    page.get_by_role("button", name="Trial grid").click()
    expect(page.locator(".nbx-outputs [data-side='1']").first).to_have_text("Was $9, now $8 <b>")
    assert_only_text(page, ".nbeval-card, #explorer, .charts")


def test_a_saved_notebook_shows_without_kernel_network_or_trust(lab, page):
    cells = [
        nbformat.v4.new_code_cell(code)
        for code in (HOSTILE, "change", "change.chart()", "change.explore()")
    ]
    notebook = NotebookClient(
        nbformat.v4.new_notebook(cells=cells), store_widget_state=False
    ).execute()
    notebook.metadata.kernelspec = {"name": "gone", "display_name": "Gone"}
    lab.open(page, notebook)
    outputs = page.locator(".jp-Cell .jp-OutputArea")
    expect(outputs.nth(1)).to_contain_text("100.0% → 0.0%")
    expect(outputs.nth(2).locator("img, svg.marks")).to_be_visible()
    expect(outputs.nth(3)).to_contain_text("Was $9, now $8 <b>")
    assert_only_text(page, ".jp-OutputArea")


def test_json_diffs_by_structure_and_code_by_line(page, tmp_path):
    code = (
        "def total(rows):\n"
        + "".join(f"    step_{i} = {i}\n" for i in range(40))
        + "    return {}\n"
    )
    outputs = [
        ['{"b": [1, 2], "a": 12345678901234567890}', '{"a": 1, "b": 2}', code.format("rows")],
        ['{"a":12345678901234567891,"b":[1,2,3]}', '{"b":2,"a":1}', code.format("None")],
    ]
    change = nb.compare(*(table([[1]] * 3, output=own) for own in outputs))
    page.goto(change.to_html(tmp_path / "report.html").as_uri())
    added = page.locator(".nbx-line[data-change='+']")
    expect(added).to_have_text(['"a": 12345678901234567891,', "3"])
    page.locator(".nbx-row").nth(1).click()
    expect(page.locator(".nbx-same")).to_contain_text("order of keys")
    page.locator(".nbx-row").nth(2).click()
    expect(added.locator("ins")).to_have_text(["None"])
    page.get_by_role("button", name="38 unchanged lines").click()
    expect(page.locator(".nbx-line[data-side='0']")).to_have_count(43)


def test_the_diff_is_a_longest_common_subsequence_and_loses_no_letter(page):
    rng, words = (
        random.Random(0),
        ["a", "bb", "the", "Übung", "🙂", "東", "1,200.5", ",", "\n", " ", " "],
    )
    pairs = [[rng.choices(words, k=rng.randrange(150)) for _ in range(2)] for _ in range(200)]
    script = (
        "(pairs) => {"
        + page_script()
        + """
        return pairs.map(([a, b]) => [commonPairs(a, b), wordDiff(a.join(""), b.join(""))]); }"""
    )
    for (a, b), (common, sides) in zip(pairs, page.evaluate(script, pairs), strict=True):
        assert len(common) == LCSseq.similarity(a, b)
        assert all(a[i] == b[j] for i, j in common)
        assert all(list(places) == sorted(set(places)) for places in zip(*common, strict=True))
        assert ["".join(text for text, _ in side) for side in sides] == ["".join(a), "".join(b)]


@pytest.mark.parametrize(
    ("width", "scheme", "ink"),
    [(380, "dark", "rgb(228, 231, 236)"), (1200, "light", "rgb(29, 33, 41)")],
)
def test_the_report_fits_narrow_panes_and_follows_the_theme(browser, tmp_path, width, scheme, ink):
    for name, score in (("old", 1), ("new", 0)):
        rows = [{"id": "long" * 60, "input": "word " * 900, "output": name * 3000, "score": score}]
        (tmp_path / f"{name}.json").write_text(json.dumps(rows))
    assert (
        "Wrote r.html" in cli("report", "old.json", "new.json", "-o", "r.html", cwd=tmp_path).stdout
    )
    page = new_page(browser, viewport={"width": width, "height": 800}, color_scheme=scheme)
    page.goto((tmp_path / "r.html").as_uri())
    expect(page.locator(".nbx-text").first).to_have_css("color", ink)
    assert page.evaluate(
        "[document.documentElement, document.querySelector('.nbx-detail')].map(e => "
        "e.scrollWidth - e.clientWidth)"
    ) == [0, 0]
