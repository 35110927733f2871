from datetime import UTC, date, datetime, timedelta

import pandas as pd
import polars as pl
import pytest
from helpers import cli
from hypothesis import given
from hypothesis import strategies as st
from scripted import posts, quality, scoring
from test_labels import placing

import nbeval as nb

NAMES = ["index-vs-scan", "retry-storms", "cache-keys"]
ROW = {"case_id": "cache-keys", "published_at": "2026-09-01", "observed_at": "2026-09-20"}


@pytest.fixture
def run(ws):
    rows = {"case_id": NAMES, "output": [f"About {name}" for name in NAMES], "hook": [8, 6, 3]}
    return ws.load_run(rows, name="posts")


def stored(ws, column, **options):
    return ws.engagement(at_days=0, **options)[column].tolist()


def test_the_sample_export_joins_scores_labels_and_numbers(ws, run, shared):
    ws.load_labels(shared / "samples" / "labels.md")
    first, again = (ws.record_engagement(shared / "samples" / "analytics.csv") for _ in range(2))
    assert (first.added, again.added, again.unchanged) == (3, 0, 3)
    assert len(ws.sql("from engagement")) == 12
    joined = ws.engagement()
    columns = ["case_id", "hook", "impressions", "age_days", "bucket"]
    assert joined.posts[columns].values.tolist() == [
        ["index-vs-scan", 8, 41200, 19, "top"],
        ["retry-storms", 6, 9050, 12, "top"],
    ]
    assert joined.due["case_id"].tolist() == ["cache-keys"]  # Its only snapshot was at 3 days.
    assert "ages of 12 to 19 days" in repr(joined)


def test_the_first_snapshot_from_seven_days_counts_and_none_is_overwritten(ws, run):
    for day, likes in (("30", 90), ("05", 10), ("08", 40), ("08", 41)):
        result = ws.record_engagement([ROW | {"observed_at": f"2026-09-{day}", "likes": likes}])
    assert result.added == 0 and "likes at that time is stored as 40" in repr(result)
    assert [ws.engagement(at_days=days)["likes"][0] for days in (0, 7, 8)] == [10, 40, 90]


def test_young_posts_are_held_back_and_old_ones_come_due(ws, run):
    today = datetime.now(UTC)
    for name, days in zip(NAMES, (2, 9, 30), strict=True):
        ws.mark_published(run, name, at=today - timedelta(days))
    ws.mark_published(run, "retry-storms", post="77")  # Noted later, which must not reset its age.
    ws.record_engagement({"case_id": NAMES[::2], "likes": [1, 2]}, observed_at="today")
    joined = ws.engagement()
    assert (len(joined), joined.held_back, joined.due["case_id"].tolist()) == (
        1,
        1,
        ["retry-storms"],
    )
    assert "1 held back" in repr(joined)


def test_a_row_attaches_to_the_very_output(ws):
    golden = ws.load_cases([{"id": name, "input": name} for name in "abc"])
    task = lambda q, trial: q * (1 if q == "c" else 1 + trial.index)  # noqa: E731
    run = ws.run(golden, task, name="drafts", trials=3, checks=[len])
    rows = [ROW | {"case_id": name, "likes": 5} for name in "abcz"]
    result = ws.record_engagement(rows)
    assert result.left_out[["place", "post", "problem"]].values.tolist() == [
        ["item 1", "a", "ambiguous"],
        ["item 2", "b", "ambiguous"],
        ["item 4", "z", "unmatched"],
    ]
    with pytest.raises(nb.InputError, match="3 outputs for 'b'"):
        ws.mark_published(run, "b")
    ws.mark_published(run, "b", trial=2, post="https://www.example.org/p/7/", at="2026-09-01")
    ws.record_engagement([rows[0] | {"trial": 1}])
    shared_link = {"Link": "http://example.org/p/7?utm_source=x", "Likes": 9}
    ws.record_engagement([shared_link], observed_at=date(2026, 9, 20))
    assert ws.engagement().posts[["output", "len", "likes"]].values.tolist() == [
        ["aa", 2, 5],
        ["bbb", 3, 9],
        ["c", 1, 5],
    ]
    with pytest.raises(nb.InputError, match="was noted as the post of 'b'"):
        ws.mark_published(run, "c", post="example.org/p/7")


def test_one_export_spans_many_picks_and_judge_versions_stay_apart(ws):
    anchors = ws.load_labels(posts()).anchors()
    old, new = (scoring(None, model=placing, anchors=own) for own in (anchors, anchors[::2]))
    picks = []
    for week, judge in enumerate((old, old, new)):
        picks.append(ws.pick(judge, {"a": f"quality={7 + week}", "b": f"quality={week + 1}"}))
        ws.mark_published(picks[-1], post=1000 + week, at=f"2026-09-0{week + 1}")
    with pytest.raises(nb.InputError, match="'a' is ambiguous"):
        ws.record_engagement([ROW | {"case_id": "a", "likes": 1}])
    ws.record_engagement(
        {"Post ID": [1002, 1000, 1001], "likes": [3, 1, 2]}, observed_at="2026-10-01"
    )
    joined = ws.engagement()
    assert joined["quality"].fillna(0).tolist() == [7, 8, 0] and joined["likes"].tolist() == [
        1,
        2,
        3,
    ]
    assert "never pooled" in repr(joined) and len(ws.engagement(picks[0].run)) == 1
    for pick in picks[:2]:
        ws.regrade(pick.run, checks=[new])
    joined = ws.engagement()
    assert joined["quality"].tolist() == [7, 8, 9]
    assert "Mostly top-scored drafts" in repr(
        nb.correlate(joined, score="quality", outcome="likes")
    )


def test_posts_judged_after_the_fact(ws):
    table = posts(6).rename(columns={"text": "output"})
    run = ws.load_run(table, name="past")
    ws.record_engagement(table[["id"]].assign(published="2026-09-01", likes=3), observed_at="now")
    assert "6 posts never got a score" in repr(ws.engagement())
    ws.regrade(run, checks=[scoring(quality)])
    assert stored(ws, "quality.use") == [9, 6, 3] * 2


def test_loaded_scores_that_name_their_judge_are_not_pooled(ws):
    rows = {"case_id": NAMES, "score": [1, 2, 3], "judge_version": ["a", "a", "b"]}
    ws.load_run(rows, name="past")
    ws.record_engagement([ROW | {"case_id": name, "likes": 1} for name in NAMES])
    assert ws.engagement().posts[["score", "score@b"]].count().tolist() == [2, 1]


@pytest.mark.parametrize(
    ("published", "observed"),
    [
        ("01/09/2026", "20/09/2026"),
        ("9/1/26", "9/20/26"),
        ("01.09.2026", "20.09.2026"),
        ("2026/09/01", "20260920"),
        ('"Sep 1, 2026"', "20 September 2026"),
        ("01-Sep-26", '"Sunday, September 20th, 2026"'),
        ("2026-09-01T02:00:00+02:00", "2026-09-19 17:00 PDT"),
        ("1 Sep 2026 02:00 GMT+2", "2026年9月20日"),
        ("46266", "1789862400"),
    ],
)
def test_dates_in_any_usual_spelling(ws, run, write, published, observed):
    ws.record_engagement(
        write("a.csv", f"Post,Published,Exported,Likes\ncache-keys,{published},{observed},5\n")
    )
    row = ws.engagement().posts.iloc[0]
    assert (row.published_at, row.age_days) == (pd.Timestamp("2026-09-01", tz="UTC"), 19)


@given(st.dates(date(2001, 1, 1), date(2026, 1, 1)), st.integers(0, 40), st.booleans())
def test_day_and_month_are_never_swapped_in_silence(day, days, dayfirst):
    ws = nb.Workspace(":memory:")
    ws.load_run([{"case_id": "a", "score": 1}], name="posts")
    texts = [
        own.strftime("%d/%m/%Y" if dayfirst else "%m/%d/%Y") for own in (day, day + timedelta(days))
    ]
    row = {"case_id": "a", "published_at": texts[0], "observed_at": texts[1], "likes": 1}
    try:
        ws.record_engagement([row])
    except nb.InputError as error:
        assert "could have its day or its month first" in str(error)
        ws.record_engagement([row], dayfirst=dayfirst)
    assert (stored(ws, "published_at")[0].date(), stored(ws, "age_days")) == (day, [days])


@pytest.mark.parametrize(
    ("cells", "encoding"),
    [
        (("41,200", "1.2K", "1.4%"), "utf-8-sig"),
        (("41.200", "1,2K", "1,4 %"), "cp1252"),
        (("41\u00a0200", "1200", "0,014"), "utf-16"),
        (("0.0412M", "1.2k", "0.014"), "utf-8"),
    ],
)
def test_numbers_as_platforms_write_them(ws, run, write, cells, encoding):
    text = "Résumé of posts\n\nPost;Published;Impressions;Likes;Click rate;Kind\n"
    path = write("a.csv", f"{text}cache-keys;2026-09-01;{';'.join(cells)};Vidéo\n", encoding)
    ws.record_engagement(path, observed_at="2026-09-20", columns={"reactions": "likes"})
    row = ws.engagement().posts.iloc[0]
    assert (row.impressions, row.reactions, row.kind) == (41200, 1200, "Vidéo")
    assert row.click_rate == pytest.approx(0.014)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"published_at": "Sep 1"}, "item 2: published_at 'Sep 1' is not a whole date"),
        ({"published_at": "2026-20-09"}, "not a whole date"),
        ({"published_at": "26-09-01"}, "year first or last"),
        ({"published_at": "20/08/2026", "observed_at": "09/20/2026"}, "Use one order"),
        ({"published_at": "2026-10-01"}, "is after its numbers were read"),
        ({"published_at": None}, "item 2: it is not known when this was published"),
        ({"observed_at": None}, "give observed_at="),
        ({"observed_at": "2062-09-20"}, "is in the future"),
        ({"Aufrufe": "1.250"}, "could be a thousand times more or less"),
        ({"likes": "lots"}, "item 2: likes 'lots' is not a number"),
        ({"case_id": "cache-keys", "likes": "6"}, "item 2: this is the same post .* item 1"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_stored(ws, run, changes, message):
    with pytest.raises(nb.InputError, match=message):
        ws.record_engagement(
            [ROW | {"likes": "5"}, ROW | {"case_id": NAMES[0], "likes": "5"} | changes]
        )
    assert ws.sql("from engagement").empty


def test_a_date_or_url_that_contradicts_the_note_is_not_attached(ws):
    for week in ("one", "two"):
        run = ws.load_run([{"case_id": "a", "output": week}], name=week)
    ws.mark_published(ws["one"], post="https://example.org/blog/first-post/", at="2026-05-01")
    rows = [("2026-05-01", 10), ("2026-05-10", 999)] * 2
    for day, likes in rows:
        result = ws.record_engagement([ROW | {"case_id": "a", "published_at": day, "likes": likes}])
        assert result.left_out.empty
    assert ws.engagement().posts[["output", "likes"]].values.tolist() == [["one", 10], ["two", 999]]
    with pytest.raises(nb.InputError, match="noted under another URL"):
        ws.record_engagement(
            [{"id": "a", "url": "example.org/about", "views": 1}], run="one", observed_at="now"
        )
    ws.record_engagement(
        [{"Page path": "/blog/first-post", "views": 7}], observed_at="2026-09-20 00:05"
    )
    ws.mark_published(run, at="2026-05-11")
    assert stored(ws, "views")[0] == 7 and stored(ws, "published_at")[1].day == 11


def test_a_stale_file_is_not_taken_for_todays(ws, run):
    row = {"case_id": "cache-keys", "published_at": "2026-09-01 09:00", "likes": 5}
    assert [
        ws.record_engagement([row], observed_at=own).added for own in ("2026-09-08", "today")
    ] == [1, 0]
    assert ws.engagement()["age_days"].tolist() == [7]


def test_a_percent_header_and_a_time_are_not_counts(ws, run):
    ws.record_engagement([ROW | {"Click rate (%)": "4.5", "Read time mins": "2.125"}])
    assert [*stored(ws, "click_rate_percent"), *stored(ws, "read_time_mins")] == [0.045, 2.125]


def test_tables_that_would_be_misread_are_refused(ws, run):
    beside = pd.DataFrame({"Post": NAMES, "Likes": 1, "Post.1": NAMES[::-1], "Views": 2})
    with pytest.raises(nb.InputError, match="two tables side by side"):
        ws.record_engagement(beside, observed_at="today")
    daily = [ROW | {"observed_at": f"2026-09-0{day}", "views": 90 // day} for day in range(2, 9)]
    with pytest.raises(nb.InputError, match="running totals"):
        ws.record_engagement(daily)


def test_frames_with_real_dates(ws, run):
    when = pd.Timestamp("2026-09-01 02:00", tz="Europe/Paris")
    table = pd.DataFrame(
        [ROW | {"published_at": when, "observed_at": date(2026, 9, 20), "likes": 5}]
    )
    assert [ws.record_engagement(own).added for own in (table, pl.from_pandas(table))] == [1, 0]
    assert stored(ws, "age_days") == [19]


def test_the_command_line(ws, run, write):
    path = write("a.csv", "Slug,Send date,Opens\ncache-keys,01/09/2026,5\nother,02/09/2026,6\n")
    options = [path, "--workspace", ws.path, "--observed-at", "2026-09-20"]
    refused, done = cli("engagement", *options), cli("engagement", *options, "--dayfirst")
    assert refused.returncode == 2 and "line 2: Send date '01/09/2026'" in refused.stderr
    assert "--dayfirst or --monthfirst" in refused.stderr
    assert (
        done.returncode == 0
        and "1 snapshot added" in done.stdout
        and "line 3   other" in done.stdout
    )
    assert stored(ws, "age_days") == [19]
