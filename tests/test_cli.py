import json

from helpers import cases, cli, python, table

import nbeval as nb


def test_the_demo_really_runs_and_its_runs_can_be_compared_again(tmp_path):
    demo = cli("demo", "--workspace", "evals.duckdb", cwd=tmp_path)
    assert "v2 is better than v1 on these 50 cases" in demo.stdout
    assert "deposit-return   5/5 -> 0/5   regressed" in demo.stdout
    assert "Fob deposits" in (tmp_path / "nbeval-demo.html").read_text(encoding="utf-8")
    assert nb.Workspace(tmp_path / "evals.duckdb").runs()["trials"].tolist() == [250, 250]
    assert cli("compare", "v1", "v2", cwd=tmp_path).stdout in demo.stdout


def test_compare_files_as_json_leaves_nothing_behind(tmp_path):
    table([[0, 0]] * 9, "grade").to_csv(tmp_path / "old.csv")
    table([[1, 1]] * 9, "grade").to_parquet(tmp_path / "new.parquet")
    result = json.loads(
        cli(
            "compare", "old.csv", "new.parquet", "--json", "--column", "score=grade", cwd=tmp_path
        ).stdout
    )
    assert (result["verdict"], result["delta"], len(result["cases"])) == ("better", 1, 9)
    assert len(list(tmp_path.iterdir())) == 2


def test_compare_an_older_run_with_a_variant_in_a_file(ws, write):
    golden = write("cases.csv", "id,input,expected\nc0,0,yes\n")
    for answer in ("no", "yes"):
        ws.run(cases(ws, 1), answer.format, name="v")
    outputs = write("out.csv", "variant,id,output\na,c0,no\nb,c0,yes\n")
    done = cli(
        "compare", "v@-2", f"{outputs}@b", "--cases", golden, "--workspace", ws.path, "--json"
    )
    assert json.loads(done.stdout)["delta"] == 1


def test_bad_input_is_one_message_and_exit_status_2(tmp_path):
    done = cli("compare", "v1", "v2", cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n"), list(tmp_path.iterdir())) == (2, 1, [])
    assert "'v1' is not a file" in done.stderr


def test_importing_nbeval_leaves_the_heavy_libraries_for_later():
    script = (
        "import sys, nbeval; print({'pandas', 'scipy', 'sklearn', 'altair'} & set(sys.modules))"
    )
    assert python(script).communicate()[0] == "set()\n"


def test_compare_finds_the_workspace_that_the_settings_name(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.nbeval]\nworkspace = "kept/runs.duckdb"')
    ws = nb.Workspace(tmp_path / "kept/runs.duckdb")
    for name, score in (("v1", 0), ("v2", 1)):
        ws.load_run(table([[score] * 2] * 9), name=name)
    assert "v2 is better than v1" in cli("compare", "v1", "v2", cwd=tmp_path).stdout


def test_compare_asks_after_a_missing_shard(ws, tmp_path):
    ws.run(cases(ws, 3), lambda q: "yes", name="good")
    ws.export(ws.run(cases(ws, 2), lambda q: "yes", name="part"), tmp_path / "part1.parquet")
    done = cli("compare", "good", "part[12].parquet", "--workspace", ws.path, cwd=tmp_path)
    assert "is a shard missing? part[12].parquet lacks c2" in done.stderr
