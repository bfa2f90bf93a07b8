"""Input past a stated limit gets a clear refusal, under a cap on memory and on processor time."""

import subprocess
import sys

import pytest

CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
import proctor.__main__
"""
CASE = '[{"id": "a", "input": %s, "expect": {"never_matches": [%s]}}]'
BOMB = "k0: &k0 [0]\n" + "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 9}]\n" for n in range(30))
DEEP_ANSWER = "value = []\n    for _ in range(100_000): value = [value]\n    return value"


def run_capped(workspace):
    done = subprocess.run(
        [sys.executable, "-P", "-c", CAPPED, "run", "--runs=1"], cwd=workspace.root, capture_output=True, text=True
    )
    assert "Traceback" not in done.stderr, done.stderr[-2000:]
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("s.yaml", BOMB, "Aliases expand"),
        ("s.yaml", "[" * 100_000, "nest"),
        ("s.json", "[" * 100_000, "nested"),
        ("s.json", CASE % ("[" * 600 + "]" * 600, '"x"'), "nested"),
        ("s.jsonl", '{"id": "a", "input": ' + "9" * 1_000_000 + "}", "cannot be read"),
        ("s.json", CASE % ('"x"', '"(a{9999}){9999}{9999}"'), "repeats something over"),
        ("s.json", CASE % ('"x"', '"((a{9999}){9999}){9999}"'), "repeats something over"),
    ],
    ids=["aliases", "yaml-depth", "json-depth", "case-depth", "digits", "repeats", "nested-repeats"],
)
def test_a_suite_past_a_limit_is_refused(workspace, name, content, words):
    workspace.agent("def answer(text): return text")
    workspace.write(f"evals/{name}", content)
    code, text = run_capped(workspace)
    assert (code, words in text) == (2, True), text[:500]


def test_a_huge_file_is_refused_unread(workspace):
    workspace.agent("def answer(text): return text")
    with workspace.write("evals/s.jsonl", "").open("wb") as file:
        file.truncate(4 << 30)
    assert run_capped(workspace) == (2, "evals/s.jsonl  The file is over the limit of 256 MiB.\n  Split it.\n")


@pytest.mark.parametrize(
    ("body", "pattern", "code", "words"),
    [
        ("return 'a' * 100_000_000", "x", 1, "the limit is 32 MiB"),
        (DEEP_ANSWER, "x", 1, "nested"),
        (DEEP_ANSWER.replace("100_000", "700"), "x", 1, "nested"),
        ("return 'a' * 80 + '!'", "(a|aa)+$", 3, "took over 2 s"),
        ("print('noise ' * 5_000_000); return 'a'", "x", 0, "PASS"),
    ],
    ids=["size", "depth", "some-depth", "pattern-time", "flood"],
)
def test_an_answer_past_a_limit_ends_its_own_trial_only(workspace, body, pattern, code, words):
    workspace.agent(f"def answer(text):\n    {body}")
    workspace.write("evals/s.json", CASE % ('"x"', f'"{pattern}"'))
    found, text = run_capped(workspace)
    assert (found, words in text) == (code, True), text[:500]


def test_an_attachment_cannot_leave_the_project_by_a_link(workspace, tmp_path):
    workspace.agent("def answer(text): return text")
    workspace.write("evals/s.yaml", [{"id": "a", "input": "x", "files": ["link"], "expect": {"contains": ["x"]}}])
    workspace.write("evals/_files/keep", "")
    (workspace.root / "evals/_files/link").symlink_to(workspace.write(tmp_path / "secret", "x"))
    assert "outside the project" in workspace.proctor("run").text
