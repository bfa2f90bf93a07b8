import json
import os
import shutil
import time

import pytest

from tests.fake_provider import FakeProvider, Say
from tests.gate.team import AGENT, cases, marks, named, start

pytestmark = [pytest.mark.workers, pytest.mark.slow]


def test_a_drop_that_the_base_shares_warns(workspace, monkeypatch):
    start(workspace)
    monkeypatch.setenv("BAD_DAY", "c1 c2")
    result = workspace.reported("gate")
    assert (result.code, result.json["verdict"], named(result, "base-moved")) == (0, "warn", ["c1", "c2"])


def test_a_bad_day_does_not_hide_a_bad_change(workspace, monkeypatch):
    start(workspace)
    marks(workspace, c5="0")
    monkeypatch.setenv("BAD_DAY", "c1")
    result = workspace.reported("gate")
    assert (result.code, named(result, "regressed")) == (1, ["c5"])


def test_with_no_baseline_the_base_commit_decides(workspace):
    start(workspace, record=False, c0="0")
    assert workspace.reported("gate").statuses["c0"] == "known-failure"
    marks(workspace, c0="0", c3="0")
    result = workspace.reported("gate")
    assert (result.code, named(result, "regressed")) == (1, ["c3"])


@pytest.mark.parametrize("record", [True, False])
@pytest.mark.parametrize(
    "needs_secret",
    [
        "import secret",
        "def answer(text, context, inner=answer): open('secret.py').close(); return inner(text, context)",
        "def answer(text, context, inner=answer): return inner(text, context) if os.path.exists('secret.py') else 'no'",
        "def answer(text, ctx, inner=answer): os.path.exists('secret.py') or os.abort(); return inner(text, ctx)",
    ],
    ids=["import", "raises", "answers-wrongly", "dies"],
)
def test_a_broken_control_excuses_nothing(workspace, monkeypatch, needs_secret, record):
    workspace.write(".gitignore", "")
    monkeypatch.setattr("tests.gate.team.AGENT", f"{AGENT}\n    {needs_secret}\n")
    start(workspace, record=False)
    if record:
        workspace.git("switch", "main")
        workspace.write("secret.py", "")
        workspace.proctor("run", "--record")
        (workspace.root / "secret.py").unlink()
        workspace.commit()
        workspace.git("switch", "--force-create", "change")
    workspace.write("secret.py", "")  # untracked, and so a part of the change
    marks(workspace, c2="0")
    result = workspace.reported("gate")
    assert (result.code, result.statuses["c2"]) == (1, "regressed" if record else "failed")
    assert "could not be run" in result.text


def test_a_base_that_breaks_shows_its_standard_error(workspace):
    start(workspace, '[gate]\nsetup = "echo no compiler here >&2; exit 1"')
    marks(workspace, c2="0")
    result = workspace.proctor("gate")
    assert result.code == 1
    assert "no compiler here" in result.text


def test_setup_builds_what_the_base_runs(workspace):
    workspace.agent("def answer(text): return open('dist/' + text).read()", '[gate]\nsetup = "cp -r source/. dist"')
    workspace.write(".gitignore", "dist")
    workspace.write("evals/s.yaml", cases(4))
    for folder in ("source", "dist"):
        for case in cases(4):
            workspace.write(f"{folder}/{case['id']}", "right")
    workspace.commit()
    for folder in ("source", "dist"):
        workspace.write(f"{folder}/c2", "wrong")
    assert named(workspace.reported("gate"), "regressed") == ["c2"]


def test_a_base_on_the_changes_packages_excuses_nothing(workspace, monkeypatch):
    start(workspace)
    workspace.write("requirements.txt", "somelib==2.0")
    monkeypatch.setenv("BAD_DAY", "c1")
    result = workspace.reported("gate")
    assert named(result, "regressed") == ["c1"]
    assert "requirements.txt" in result.text


def test_the_base_does_not_inherit_what_the_change_puts_in_the_environment(workspace):
    start(workspace)
    workspace.replace("bot.py", "import json, os", "import json, os; os.environ['BAD_DAY'] = 'c1'")
    assert named(workspace.reported("gate"), "regressed") == ["c1"]


FINDER = """
    import sys
    from importlib.util import spec_from_file_location
    class Finder:
        def find_spec(name, path=None, target=None):
            if name == "logic":
                return spec_from_file_location(name, {file!r})
    sys.meta_path.append(Finder)
"""


@pytest.mark.parametrize("install", ["path", "finder", "copy"])
def test_the_base_runs_its_own_code_however_the_project_is_installed(workspace, tmp_path, install):
    site = tmp_path / "site-packages"
    site.mkdir()
    logic = workspace.write("lib/logic/__init__.py", "def answer(text): return 'right'")
    workspace.agent("from logic import answer")
    workspace.write("evals/s.yaml", cases())
    env = {"PYTHONPATH": str(workspace.root / "lib" if install == "path" else site)}

    def reinstall():
        if install == "finder":
            workspace.write(site / "sitecustomize.py", FINDER.format(file=str(logic)))
        if install == "copy":
            shutil.copytree(logic.parent, site / "logic", dirs_exist_ok=True)
            workspace.write(site / "logic-1.dist-info/METADATA", "Name: logic\nVersion: 1")
            workspace.write(site / "logic-1.dist-info/RECORD", "logic/__init__.py,,")
            workspace.write(
                site / "logic-1.dist-info/direct_url.json", {"url": workspace.root.as_uri(), "dir_info": {}}
            )

    reinstall()
    workspace.finish("run", "--record", env=env)
    workspace.commit()
    workspace.write(logic, "def answer(text): return 'wrong' if text == 'c2' else 'right'")
    reinstall()
    result = workspace.finish("gate", "--json", tmp_path / "out.json", env=env)
    assert (result.code, "1 case regressed" in result.text) == (1, True), result.text
    assert json.loads((tmp_path / "out.json").read_bytes())["comparison"].get("controlled", False) == (
        install != "copy"
    )


def everything(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file() and ".proctor" not in path.parts}


def test_a_kill_leaves_the_tree_and_git_untouched_and_no_checkout_behind(workspace, tmp_path, monkeypatch):
    hangs_on_base = "if 'proctor-base' in __file__: Path(os.environ['SEEN']).touch(); import time; time.sleep(600)"
    monkeypatch.setattr("tests.gate.team.AGENT", f"{AGENT}\n    {hangs_on_base}\n")
    start(workspace)
    marks(workspace, c2="0")
    (temporary := tmp_path / "tmp").mkdir()
    before = everything(workspace.root)
    gate = workspace.spawn("gate", env={"SEEN": str(tmp_path / "seen"), "TMPDIR": str(temporary)})
    while not (tmp_path / "seen").exists() and gate.poll() is None:
        time.sleep(0.02)
    gate.kill()
    gate.communicate()
    assert (tmp_path / "seen").exists()
    assert everything(workspace.root) == before
    for _ in range(600):
        time.sleep(0.05 * bool(list(temporary.iterdir())))
    assert list(temporary.iterdir()) == []


def test_the_change_and_the_base_share_one_budget(workspace):
    with FakeProvider(lambda request: Say(request.last, delay=0.05)) as fake:
        config = f'{fake.toml("local")}\n[roles]\nagent = "local:small"\n'
        workspace.agent("async def answer(text, context): return (await context.model().chat('right')).text", config)
        workspace.write("evals/s.yaml", cases(6))
        workspace.commit()
        workspace.replace("bot.py", "right", "wrong")
        workspace.write("proctor.toml", workspace.read("proctor.toml") + "[budget]\ncalls = 9")
        stopped = workspace.reported("gate")
        assert (stopped.code, len(fake.requests), "budget of 9" in stopped.text) == (3, 9, True)
        workspace.replace("proctor.toml", "calls = 9", "calls = 900")
        resumed = workspace.reported("gate", "--resume")
        assert (len(named(resumed, "regressed")), resumed.json["agent_calls"]) == (6, len(fake.requests))


@pytest.mark.parametrize("how", ["ignored", "absolute"])
def test_a_control_that_lacks_a_file_or_reads_the_changes_excuses_nothing(workspace, how):
    path = "index.txt" if how == "ignored" else str(workspace.root / "index.txt")
    workspace.agent(f"""
        from pathlib import Path
        def answer(text):
            index = Path({path!r})
            return "right" if text != "c2" else index.read_text() if index.exists() else "no index"
    """)
    workspace.write(".gitignore", "index.txt" * (how == "ignored"))
    workspace.write("index.txt", "right")
    workspace.write("evals/s.yaml", cases())
    workspace.proctor("run", "--record")
    workspace.commit()
    workspace.write("index.txt", "wrong")
    result = workspace.reported("gate", "--base", "main")
    assert (named(result, "regressed"), "index.txt" in result.text) == (["c2"], True)


STARTS_IT = "import subprocess\ndef answer(text): return subprocess.check_output(['shop', text], text=True)"


@pytest.mark.parametrize(
    "agent", ['command = ["shop", "{{input}}"]', 'entry = "bot:answer"'], ids=["command", "python"]
)
def test_a_base_that_runs_the_changes_installed_program_excuses_nothing(workspace, tmp_path, monkeypatch, agent):
    def install(source):
        workspace.write("shop.sh", source)
        workspace.write(tmp_path / "bin/shop", source).chmod(0o755)

    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    workspace.write("bot.py", STARTS_IT)
    workspace.write("proctor.toml", f"[agents.bot]\n{agent}")
    workspace.write("evals/s.yaml", cases(5))
    install("#!/bin/sh\necho right")
    workspace.proctor("run", "--record")
    workspace.commit()
    install('#!/bin/sh\ntest "$1" = c2 && echo wrong || echo right')
    result = workspace.reported("gate")
    assert named(result, "regressed") == ["c2"]
    assert "ran shop from outside the repository" in result.text
