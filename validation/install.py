"""Install Proctor as a user would, outside the checkout, and try the first commands.

    python validation/install.py [PYTHON...]

The first Python gets a built wheel, and each further one a git URL of the last commit. By default they are this
Python, then 3.13 if it can be found.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
# The narrowest locale, in which any reliance on UTF-8 shows.
NARROW = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def run(*command, cwd=None, code=0, env=None):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("CI", "GITHUB_"))}
    done = subprocess.run(command, cwd=cwd, env=environment | (env or {}), capture_output=True)
    output = (done.stdout + done.stderr).decode(errors="replace")
    if done.returncode != code:
        sys.exit(f"{' '.join(map(str, command))} gave exit {done.returncode}, not {code}:\n{output}")
    return output


def other_python():
    candidates = [shutil.which("python3.13"), *map(str, Path.home().glob(".pyenv/versions/3.13*/bin/python"))]
    working = (path for path in candidates if path and not subprocess.run([path, "-V"], capture_output=True).returncode)
    return next(working, sys.executable)


def try_install(python, source, folder):
    run(python, "-m", "venv", folder / "venv")
    programs = folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
    run(programs / "python", "-m", "pip", "install", "--quiet", source)
    project = folder / "my project"
    project.mkdir()

    def proctor(*arguments, code=0, **env):
        return run(programs / "proctor", *arguments, cwd=project, code=code, env=NARROW | env)

    proctor("init")
    proctor("run", "--record")
    for arguments in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=A", "-c", "user.email=a@example.invalid", "commit", "-m."],
    ):
        run("git", *arguments, cwd=project)
    proctor("gate")
    agent = project / "starter_agent.py"
    agent.write_text(agent.read_text(encoding="utf-8").replace("Tuesday", "måndag"), encoding="utf-8")
    assert "1 case regressed" in proctor("gate", code=1)
    proctor("board", "--out", "site")
    assert (project / "site/index.html").stat().st_size
    assert 'pip install "ray>=' in proctor("run", "--executor", "ray", code=2)
    assert "gate" in proctor(_PROCTOR_COMPLETE="bash_complete", COMP_WORDS="proctor ga", COMP_CWORD="1")
    print(f"{run(python, '-V').strip()}, from {'a wheel' if source.endswith('.whl') else 'git'}: ok")


def main(pythons):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, REPOSITORY)
        [wheel] = folder.glob("*.whl")
        for number, python in enumerate(pythons):
            try_install(python, f"git+{REPOSITORY.as_uri()}" if number else str(wheel), folder / str(number))


if __name__ == "__main__":
    main(sys.argv[1:] or [sys.executable, other_python()])
