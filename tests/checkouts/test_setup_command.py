import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from proctor.checkouts.checkout import CheckoutFailed
from tests.checkouts.repositories import eventually, run, shell, snapshot

pytestmark = pytest.mark.slow


def is_running(pid_file):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid_file.read_text().strip()], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


def test_a_list_runs_as_it_is_in_the_projects_folder(repo):
    repo.write("app/keep")
    repo.start()
    assert (repo.check_out(setup=["touch", "$a b"], prefix="app/").root / "app/$a b").exists()


@pytest.mark.parametrize(
    ("setup", "words"),
    [("seq 9999 >&2; exit 3", r"(?s)exited with code 3:\n9980\n.*9999$"), (["no-such-tool"], "could not be started")],
)
def test_a_failure_says_why(repo, setup, words):
    repo.start()
    with pytest.raises(CheckoutFailed, match=words):
        repo.check_out(setup=setup)


def test_setup_has_a_time_limit(repo, monkeypatch):
    monkeypatch.setattr("proctor.checkouts.setup_command.TIME_LIMIT_SECONDS", 0.5)
    repo.start()
    with pytest.raises(CheckoutFailed, match=r"took over 0\.5 s:\nwaiting"):
        repo.check_out(setup="echo waiting >&2; sleep 60")


def test_setups_children_end_with_it(repo):
    repo.start()
    checkout = repo.check_out(setup="sleep 60 & echo $! > pid")
    assert eventually(lambda: not is_running(checkout.root / "pid"))


def test_a_kill_leaves_no_checkout_and_no_setup_behind(repo, tmp_path):
    repo.start()
    (temporary := tmp_path / "tmp").mkdir()
    pid = tmp_path / "pid"
    program = f"""if True:
        import os, pathlib
        from proctor.checkouts.checkout import Repository, check_out
        setup = "sleep 0.2; echo $$ > {pid}; exec sleep 60"
        check_out(Repository(pathlib.Path.cwd(), ""), "HEAD", changed=[], setup=setup, environment=os.environ)
    """
    environment = os.environ | {"TMPDIR": str(temporary)}
    owner = subprocess.Popen([sys.executable, "-c", program], cwd=repo.root, env=environment, stdout=subprocess.PIPE)
    assert eventually(lambda: pid.exists() and pid.read_text())
    owner.kill()
    owner.communicate(timeout=3)
    assert eventually(lambda: not list(temporary.iterdir()))
    assert eventually(lambda: not is_running(pid))


def test_closing_twice_is_harmless(repo):
    repo.start()
    checkout = repo.check_out(setup="mkdir -p a/b; chmod 500 a")
    checkout.close()
    checkout.close()
    assert not checkout.root.parent.exists()


def wheel(folder, version):
    path = folder / f"somelib-{version}-py3-none-any.whl"
    about = f"somelib-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("somelib.py", f"print({version})")
        archive.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: somelib\nVersion: {version}\n")
        archive.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{about}/RECORD", "")
    return path


def test_pip_in_setup_serves_the_base_and_leaves_the_users_packages(repo, tmp_path):
    install = "install -q --no-index --disable-pip-version-check"
    repo.start(".venv")
    subprocess.run([sys.executable, "-m", "venv", repo.root / ".venv"], check=True)
    python = repo.root / ".venv/bin/python"
    subprocess.run([python, "-m", "pip", *install.split(), wheel(tmp_path, 2)], check=True)
    before = snapshot(repo.root)
    path = f"{python.parent}:{os.environ['PATH']}"

    checkout = repo.check_out(setup=f"pip {install} {wheel(tmp_path, 1)}", PATH=path)
    assert run(checkout, python, "-m", "somelib") == "1"
    assert shell(checkout, "python -m somelib") == "1"
    assert checkout.doubt() is None

    checkout = repo.check_out(setup=f".venv/bin/pip {install} {wheel(tmp_path, 1)}")
    assert shell(checkout, ".venv/bin/python -m somelib") == "1"

    with pytest.raises(CheckoutFailed, match="setup may not change"):
        repo.check_out(setup=[str(python), "-m", "pip", *install.split(), str(wheel(tmp_path, 1))])
    after = snapshot(repo.root)
    assert [
        path for path in before if "__pycache__" not in Path(path).parts and before[path][1] != after[path][1]
    ] == []
