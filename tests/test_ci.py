"""The gate as CI meets it: commands in a git repository, pytest, and a real S3 server."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import fsspec
import pandas as pd
import pytest
from helpers import cases, cli, wait_until
from scripted import passing

import nbeval as nb

APP = """
from pathlib import Path
import nbeval as nb

def answer(topic):
    print("asked")
    return next((line for line in Path("prompt.txt").read_text().splitlines() if topic in line), "")

def polite(output):
    return "idiot" not in output

CHECKS = [polite]
"""
PROMPT = "The deposit is back in 21 days.\nThe rent is due on the 1st.\n"
CASES = """
- {id: deposit-return, input: deposit, fact: 21 days, smoke: true}
- {id: rent-due, input: rent, fact: 1st}
"""
CONFIG = '[tool.nbeval]\ncases = "evals/cases.yaml"\ntask = "app:answer"\nchecks = "app:CHECKS"\n'


def git(*arguments, cwd):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    subprocess.run(["git", *identity, *arguments], cwd=cwd, check=True, capture_output=True)


@pytest.fixture
def repo(write, tmp_path):
    files = {
        "app.py": APP,
        "prompt.txt": PROMPT,
        "evals/cases.yaml": CASES,
        "pyproject.toml": CONFIG,
    }
    for name, text in (files | {".gitignore": "evals.duckdb*\n__pycache__\n"}).items():
        write(name, text)
    assert cli("run", "--name", "good", "--trials", 10, cwd=tmp_path).returncode == 0
    assert cli("promote", "good", cwd=tmp_path).returncode == 0
    for command in (["init"], ["add", "."], ["commit", "-m", "Promote"], ["clone", ".", "ci"]):
        git(*command, cwd=tmp_path)
    return tmp_path / "ci"


def test_a_broken_prompt_fails_by_name_and_passes_once_fixed(repo):
    assert not (repo / "evals.duckdb").exists()
    (repo / "prompt.txt").write_text(PROMPT.replace("21", "90"))
    failed = cli("gate", "--junit", "junit.xml", "--markdown", "summary.md", cwd=repo)
    assert failed.returncode == 1 and "file prompt.txt" in failed.stdout
    for report in (
        failed.stdout,
        *((repo / name).read_text() for name in ("junit.xml", "summary.md")),
    ):
        assert "deposit-return" in report and "10/10 -" in report
    smoke = cli("gate", "evals/cases.yaml", "app:answer", "--tier", "smoke", "--json", cwd=repo)
    assert (smoke.returncode, json.loads(smoke.stdout)["cases"]) == (1, {"deposit-return": "0/6"})
    git("checkout", "prompt.txt", cwd=repo)
    assert cli("gate", cwd=repo).returncode == 0
    missing = cli("gate", "evals/cases.yaml", "app:anwser", cwd=repo)
    assert missing.returncode == 2 and "cannot be imported" in missing.stderr
    (repo / "pyproject.toml").write_text(CONFIG + "trails = 3\n")
    assert "Did you mean 'trials'" in cli("gate", cwd=repo).stderr


def test_shards_merge_into_one_gate(repo):
    options = ["--shards", "out/*.parquet", "--json", "--workspace", "merged.duckdb"]
    for part, code in ((1, 1), (2, 0)):
        cli(
            "run",
            "--name",
            "pr",
            "--shard",
            f"{part}/2",
            "--export",
            f"out/{part}.parquet",
            cwd=repo,
        )
        result = cli("gate", *options, cwd=repo)
        assert result.returncode == code and ("it was not run" in result.stdout) == bool(code)
    assert "asked" not in result.stderr
    assert cli("compare", "out/1.parquet", "out/1.parquet", cwd=repo).returncode == 0


def test_the_pytest_fixture(repo):
    (repo / "test_evals.py").write_text(
        "def test_gate(nbeval_gate):\n    assert nbeval_gate().passed\n"
    )
    (repo / "prompt.txt").write_text(PROMPT.replace("1st", "5th"))
    smoke, full = (
        subprocess.run(
            [sys.executable, "-m", "pytest", *own], cwd=repo, capture_output=True, text=True
        )
        for own in (["--nbeval-tier", "smoke"], [])
    )
    assert (smoke.returncode, full.returncode) == (0, 1)
    assert re.search("regressed case +rent-due", full.stdout)


def test_lint_and_spend_on_the_command_line(write, tmp_path):
    assert cli("lint", write("good.yaml", CASES), cwd=tmp_path).returncode == 0
    weak = cli("lint", write("weak.yaml", "- {input: a, must_not_contain: b}"), cwd=tmp_path)
    assert weak.returncode == 1 and "an empty answer passes" in weak.stdout
    ws = nb.Workspace(tmp_path / "evals.duckdb")
    ws.run(cases(ws, 2), lambda q: nb.Output("yes", cost=1), name="v1")
    assert [cli("spend", "--bill", bill, cwd=tmp_path).returncode for bill in (100, 1000)] == [1, 0]


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint on PATH")
def test_the_documented_workflow_passes_actionlint(write):
    page = (Path(__file__).parents[1] / "docs" / "gate.md").read_text()
    path = write("evals.yml", re.search(r"(?s)```yaml evals.yml\n(.*?)```", page)[1])
    found = subprocess.run(["actionlint", path], capture_output=True, text=True)
    assert (found.returncode, found.stdout) == (0, "")


@pytest.fixture
def s3(tmp_path):
    if not shutil.which("minio"):
        pytest.skip("needs the MinIO server on PATH")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    user, password = "test-user", "made-up-4f9a8b7c6d5e"
    quiet = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
    environment = os.environ | quiet | {"MINIO_ROOT_USER": user, "MINIO_ROOT_PASSWORD": password}
    command = [
        "minio",
        "server",
        "--quiet",
        "--address",
        address,
        "--certs-dir",
        tmp_path / "certs",
    ]

    def is_ready():
        try:
            return urlopen(f"http://{address}/minio/health/cluster").status == 200
        except OSError:
            return False

    with subprocess.Popen([*command, tmp_path / "data"], env=environment) as server:
        try:
            wait_until(is_ready)
            options = {"key": user, "secret": password, "endpoint_url": f"http://{address}"}
            options |= {"client_kwargs": {"region_name": "us-east-1"}}
            fsspec.filesystem("s3", **options).mkdir("evals")
            yield options
        finally:
            server.terminate()


def rich(question, trial):
    if (question, trial.index) == ("1", 1):
        raise ValueError("boom")
    return nb.Output("yes" if trial.index else "no", sources=["a"], cost=0.5, model="small")


@pytest.fixture(params=["local", "s3", "memory"])
def place(request, tmp_path):
    if request.param == "s3":
        return "s3://evals/runs", request.getfixturevalue("s3")
    return f"memory://{tmp_path.name}" if request.param == "memory" else tmp_path / "runs", None


def test_a_run_round_trips_and_is_never_overwritten(ws, place):
    folder, options = place
    golden = cases(ws, 3, topic=["a", "b"])
    run = ws.run(golden, rich, name="v1", trials=3, checks=[passing(bool)], params={"t": 0.5})
    ws.export(run, f"{folder}/v1.parquet", storage_options=options)
    with pytest.raises(nb.InputError, match="never overwritten"):
        ws.export(ws.run(golden, str, name="v2"), f"{folder}/v1.parquet", storage_options=options)
    later = nb.Workspace(":memory:")
    back, again = (
        later.load_run(f"{folder}/v1.parquet", name="v1", storage_options=options) for _ in "12"
    )
    for table in ("trials", "grades"):
        pd.testing.assert_frame_equal(getattr(back, table), getattr(run, table))
    assert (back.id, back.params, back._record.created_at) == (
        again.id,
        run.params,
        run._record.created_at,
    )
    change = nb.compare(back, run)
    assert (
        change.delta == 0
        and change.differences == []
        and back._record.golden_version == golden.version
    )
    with pytest.raises(nb.InputError, match=r"was not found|does not exist"):
        later.load_run(f"{folder}/v9.parquet", name="v9", storage_options=options)


def test_shards_of_trials_add_up_and_unlike_runs_do_not_merge(ws, tmp_path):
    for name, task in (("a1", rich), ("a2", rich), ("b", str)):
        ws.export(ws.run(cases(ws), task, name="v1", trials=2), tmp_path / f"{name}.parquet")
    merged = ws.load_run(tmp_path / "a*.parquet", name="merged")
    assert merged.trials.trial.tolist() == [0, 1, 2, 3] * 3 and "unfinished" not in repr(merged)
    with pytest.raises(nb.InputError, match="differ in the task"):
        ws.load_run(tmp_path / "*.parquet", name="all")


def test_loaded_and_unfinished_runs_export_too(ws, tmp_path):
    loaded = ws.load_run({"case_id": ["a", "b"], "score": [1, 0.5], "team": ["x", "y"]}, name="old")
    cut = ws.run(cases(ws), rich, name="cut", budget={"calls": 2})
    for run in (loaded, cut):
        ws.export(run, path := tmp_path / f"{run.name}.parquet")
        back = nb.Workspace(":memory:").load_run(path, name=run.name)
        pd.testing.assert_frame_equal(back.trials, run.trials)
        assert repr(nb.noise(back)) == repr(nb.noise(run))
    assert sorted(own.name for own in tmp_path.glob("*.parquet*")) == ["cut.parquet", "old.parquet"]
