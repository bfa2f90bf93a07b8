import os
import shutil
import sqlite3
import sys
import time
from contextlib import closing

import pytest

from tests.checkouts.repositories import run, shell

BUILT = "may have used {}, which git ignores and which may be built from the change"


@pytest.mark.parametrize("use", ["cat dist/a", "cat dist/a; rm dist/a", "cp dist/a b; mv b dist/a"])
def test_reading_a_fresh_ignored_file_is_a_doubt(repo, use):
    repo.start("dist")
    repo.write("dist/a", "change")
    checkout = repo.check_out()
    assert checkout.doubt() is None
    shell(checkout, use)
    assert checkout.doubt() == BUILT.format("dist/a")


def test_a_read_by_a_c_library_is_seen(repo):
    repo.start("index.db")
    with closing(sqlite3.connect(repo.root / "index.db")) as database:
        database.execute("create table t(a)")
    checkout = repo.check_out()
    run(checkout, sys.executable, "-I", "-c", "import sqlite3; sqlite3.connect('index.db').execute('select * from t')")
    assert checkout.doubt() == BUILT.format("index.db")


def test_a_folder_that_the_changes_build_left_empty_is_a_doubt(repo):
    repo.start("out")
    (repo.root / "out").mkdir()
    checkout = repo.check_out()
    shell(checkout, "ls out")
    assert checkout.doubt() == BUILT.format("out")


def test_an_ordinary_repository_gives_no_doubt(repo):
    repo.start(".env node_modules logs data.csv *.egg-info")
    for name in (".env", "node_modules/lib/index.js", "logs/agent.log", "logs/last", "bot.egg-info/PKG-INFO"):
        repo.write(name, "x")
    repo.write("data.csv", "x", days_old=2)
    checkout = repo.check_out()
    shell(checkout, "cat .env node_modules/*/* data.csv *.egg-info/*")
    shell(checkout, "echo x >> logs/agent.log; echo x > logs/last; : > logs/new")
    assert checkout.doubt() is None
    checkout.close()
    assert checkout.doubt() is None


@pytest.mark.parametrize(
    ("package", "edited"),
    [("lib", "package-lock.json"), (".prisma/client", "agent.txt"), ("@us/own", "agent.txt")],
    ids=["new-lock-file", "generated", "copy-of-own-package"],
)
def test_packages_that_may_come_from_the_change_are_a_doubt(repo, package, edited):
    repo.write("own/package.json", '{"name": "@us/own"}')
    repo.start("node_modules")
    repo.write(edited, "change")
    repo.write(f"node_modules/{package}/index.js", "x", days_old=900)
    checkout = repo.check_out()
    shell(checkout, f"cat node_modules/{package}/index.js")
    assert checkout.doubt() == BUILT.format(f"node_modules/{package}/index.js")


def test_a_build_that_sets_old_dates_is_a_doubt(repo):
    repo.start("dist")
    repo.write("dist/a", "change", days_old=900)
    checkout = repo.check_out()
    shell(checkout, "cat dist/a")
    assert checkout.doubt() == BUILT.format("dist/a")


def test_a_build_from_before_a_rebase_is_a_doubt(repo):
    repo.start("index")
    repo.git("commit", "-qam", "change", f"--date={int(time.time()) - 3 * 86400} +0000")
    repo.write("index", "change", days_old=3.1)
    checkout = repo.check_out()
    shell(checkout, "cat index")
    assert checkout.doubt() == BUILT.format("index")


def test_a_file_that_only_the_base_ignores_is_lacking(repo):
    repo.start("data.csv")
    repo.write(".gitignore", "")
    repo.write("data.csv", "x")
    assert repo.check_out().doubt() == "lacks data.csv, which it ignores and the change does not"


def test_without_access_times_every_suspect_is_a_doubt(repo, monkeypatch):
    monkeypatch.setattr("proctor.checkouts.suspects._is_marked_read", lambda path: False)
    monkeypatch.setenv("PATH", "/usr/bin:/bin")  # elsewhere, a fresh machine has newly installed programs
    repo.start("dist")
    assert repo.check_out().doubt() is None
    repo.write("dist/a", "change")
    assert "keeps no access times" in repo.check_out().doubt()
    assert repo.check_out(setup="cp agent.txt dist/a").doubt() is None


@pytest.mark.parametrize(
    "setup",
    [
        "cp agent.txt dist/a",
        "rm -r dist; mkdir dist; cp agent.txt dist/a",
        "cat dist/a agent.txt > new; mv new dist/a",
        "cat agent.txt >> dist/a",
        "grep -q change dist/a && exit 1; cp agent.txt dist/a",
        pytest.param("make", marks=pytest.mark.skipif(not shutil.which("make"), reason="needs make")),
    ],
    ids=["overwrites", "starts-afresh", "incremental", "appends", "fails-on-old-output", "make"],
)
def test_what_setup_rebuilt_is_the_bases_and_no_doubt(repo, setup):
    repo.write("Makefile", "dist/a: agent.txt\n\tcp agent.txt dist/a\n")
    repo.start("dist")
    repo.write("dist/a", "change", days_old=0.0001)
    checkout = repo.check_out(setup=setup)
    assert shell(checkout, "cat dist/*") == "base"
    assert checkout.doubt() is None


@pytest.mark.parametrize(("setup", "use"), [("cp dist/a made", "cat made"), ("test -e dist/a", "cat dist/a")])
def test_what_setup_did_not_rebuild_is_still_a_doubt(repo, setup, use):
    repo.start("dist")
    repo.write("dist/a", "change")
    checkout = repo.check_out(setup=setup)
    shell(checkout, use)
    assert checkout.doubt() == BUILT.format("dist/a")


def test_a_script_that_names_the_working_tree_is_a_doubt_once_it_runs(repo):
    repo.write("agent.sh", f'cat "{repo.root}/agent.txt"')
    repo.start()
    checkout = repo.check_out()
    assert checkout.doubt() is None
    run(checkout, "sh", "agent.sh")
    assert checkout.doubt() == "used agent.sh, which names the working tree's own path"


@pytest.mark.parametrize(
    ("use", "doubt"), [("test -e ready", BUILT.format("ready")), ("date > ready", None), ("ls; true", None)]
)
def test_a_marker_that_is_only_tested_for_is_a_doubt(repo, use, doubt):
    repo.start("ready")
    repo.write("ready", days_old=0.0001)
    checkout = repo.check_out()
    shell(checkout, use)
    assert checkout.doubt() == doubt


def test_a_copy_of_an_own_package_under_another_name_is_a_doubt(repo):
    repo.write("package.json", '{"dependencies": {"core": "file:packages/shop-core"}}')
    repo.start("node_modules")
    repo.write("node_modules/core/index.js", "x", days_old=900)
    checkout = repo.check_out()
    shell(checkout, "cat node_modules/core/index.js")
    assert checkout.doubt() == BUILT.format("node_modules/core/index.js")


@pytest.mark.parametrize(
    ("path", "days_old", "is_doubted"),
    [
        ("bin/shop", 0, True),
        ("bin/shop", 2, False),
        ("bin/node", 0, False),
        ("lib/node_modules/own/shop", 900, True),
        ("lib/node_modules/theirs/shop", 0, False),
    ],
)
@pytest.mark.parametrize("by_its_path", [False, True])
def test_an_installed_program_that_may_be_the_changes_is_a_doubt(
    repo, tmp_path, path, days_old, is_doubted, by_its_path
):
    repo.write("package.json", '{"name": "own"}')
    repo.start()
    program = repo.write(tmp_path / path, '#!/bin/sh\necho "$1"', days_old)
    program.chmod(0o755)
    checkout = repo.check_out(PATH=f"{program.parent}:{os.environ['PATH']}")
    assert checkout.doubt() is None
    if by_its_path:
        said = run(checkout, sys.executable, "-c", f"import subprocess; subprocess.run([{str(program)!r}, 'a b'])")
    else:
        said = shell(checkout, f"{program.name} 'a b'")
    assert said == "a b"
    assert ("ran shop from outside the repository" in (checkout.doubt() or "")) == is_doubted
