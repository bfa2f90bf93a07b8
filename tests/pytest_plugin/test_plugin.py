import os
import re
import subprocess
import sys

import pytest

BOT = """
def answer(input):
    with open("calls.txt", "a") as calls:
        calls.write(input + "\\n")
    return input
"""


def case(id, input, **more):
    return {"id": id, "input": input, "expect": {"contains": ["good"]}, **more}


@pytest.fixture
def run_pytest(workspace):
    def run(*arguments, folder="."):
        done = subprocess.run(
            [sys.executable, "-B", "-m", "pytest", "-p", "proctor.pytest_plugin", "-v", *arguments],
            cwd=workspace.root / folder,
            env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            capture_output=True,
            encoding="utf-8",
        )
        return dict(re.findall(r"^(\S+::\S+) ([A-Z]+)", done.stdout, re.MULTILINE)), done

    return run


@pytest.fixture
def project(workspace):
    workspace.agent(BOT)
    cases = [case("fine", "good", smoke=True), case("broken", "bad"), case("known", "worse", known_failure="Later")]
    workspace.write("evals/main.yaml", {"cases": cases})
    workspace.write("evals/safety.yaml", {"safety": True, "include": ["main/fine"]})


def test_cases_are_tests_and_a_floor_is_one_too(workspace, project, run_pytest):
    workspace.write("pytest.ini", "[pytest]\ntestpaths = tests")
    workspace.write("tests/test_own.py", "def test_own(): pass")
    outcomes, done = run_pytest("--proctor")
    assert outcomes == {
        "tests/test_own.py::test_own": "PASSED",
        "proctor.toml::lint": "PASSED",
        "evals/main.yaml::fine": "PASSED",
        "evals/main.yaml::broken": "FAILED",
        "evals/main.yaml::known": "XFAIL",
        "evals/safety.yaml::main/fine": "PASSED",
        "proctor.toml::verdict": "FAILED",
    }
    assert 'lacks "good"' in done.stdout and "under the floor" in done.stdout


@pytest.mark.parametrize(("arguments", "folder"), [(["tests"], "."), ([], "tests")])
def test_the_flag_runs_the_cases_wherever_the_tests_are(workspace, project, run_pytest, arguments, folder):
    workspace.write("tests/test_own.py", "def test_own(): pass")
    _, done = run_pytest("--proctor", *arguments, folder=folder)
    assert done.returncode == 1 and "2 failed, 4 passed, 1 xfailed" in done.stdout


def test_the_flag_with_no_case_to_run_is_an_error(workspace, run_pytest):
    workspace.write("test_own.py", "def test_own(): pass")
    _, done = run_pytest("--proctor")
    assert done.returncode == 4 and "found no case" in done.stderr


def test_plain_pytest_lints_and_calls_no_agent(workspace, project, run_pytest):
    workspace.replace("evals/main.yaml", "contains", "contians")
    outcomes, done = run_pytest()
    assert outcomes == {"proctor.toml::lint": "FAILED"}
    assert 'Did you mean "contains"' in done.stdout and "Add --proctor" in done.stdout
    assert not (workspace.root / "calls.txt").exists()


@pytest.mark.parametrize("arguments", [["evals/main.yaml::fine"], ["evals/main.yaml", "-k", "smoke"]])
def test_only_the_selected_cases_are_run(workspace, project, run_pytest, arguments):
    outcomes, _ = run_pytest(*arguments, "--proctor-runs", "1")
    assert outcomes == {"evals/main.yaml::fine": "PASSED", "proctor.toml::verdict": "PASSED"}
    assert workspace.read("calls.txt") == "good\n"


def test_a_suite_that_cannot_be_read_is_no_pass(workspace, project, run_pytest):
    workspace.write("evals/main.yaml", "cases: [")
    assert run_pytest("evals")[1].returncode == 2


def test_a_project_without_proctor_imports_nothing_of_it(workspace, run_pytest):
    loaded = "sorted(name for name in sys.modules if name.startswith(('proctor', 'msgspec')))"
    workspace.write("test_a.py", f"import sys\ndef test_a(): assert {loaded} == ['proctor', 'proctor.pytest_plugin']")
    assert run_pytest()[0] == {"test_a.py::test_a": "PASSED"}
