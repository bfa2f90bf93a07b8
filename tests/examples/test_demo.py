import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


@pytest.fixture
def examples(tmp_path):
    ignore = shutil.ignore_patterns(".proctor", "__pycache__", "caddy")
    return shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=ignore)


def demo(examples):
    # As in CI, whose own event must not reach the demo's repository.
    env = os.environ | {"CI": "true", "GITHUB_ACTIONS": "true", "GITHUB_EVENT_NAME": "pull_request"}
    command = [sys.executable, "-B", examples / "demo.py"]
    return subprocess.run(command, env=env, capture_output=True, encoding="utf-8", timeout=900)


def lines_on_the_first_screen(readme):
    blocks = re.findall(r"^```\w*\n(.*?)^```", readme.partition("\n## ")[0], re.MULTILINE | re.DOTALL)
    return [line for block in blocks if block.startswith("$ proctor gate") for line in block.splitlines()]


def not_in(output, lines):
    """Those of the lines that are no whole line of the output. In them, "..." stands for any text."""
    patterns = {line: ".*".join(re.escape(part.strip()) for part in line.split("...")) for line in lines}
    printed = [line.strip() for line in output.splitlines()]
    return [line for line, pattern in patterns.items() if not any(re.fullmatch(pattern, one) for one in printed)]


def test_the_demo_passes_and_prints_what_the_readme_shows(examples):
    shown = lines_on_the_first_screen((ROOT / "README.md").read_text(encoding="utf-8"))
    assert "$ proctor why" in shown
    done = demo(examples)
    assert done.returncode == 0, done.stdout + done.stderr
    assert not_in(done.stdout, shown) == [], done.stdout


def test_a_line_that_was_not_printed_is_noticed():
    shown = ["PASS  ... requests", "PASS  2 cases", "FAIL ..."]
    assert not_in("PASS  2 cases passed   0 requests", shown) == shown[1:]


def test_the_demo_fails_when_an_outcome_is_wrong_and_leaves_its_checkout_alone(examples):
    changes = examples / "workbot" / "changes"
    shutil.copy(changes / "reword.patch", changes / "refactor.patch")
    before = set(examples.parent.rglob("*"))
    done = demo(examples)
    assert done.returncode == 1
    assert "Step 1 went wrong: the gate should have passed" in done.stderr
    assert set(examples.parent.rglob("*")) == before
