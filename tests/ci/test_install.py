"""What `ci init` makes of a project's files. validation/workflows/ runs these scripts in clean clones."""

import hashlib
import io
import json
import subprocess
import sys
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import pytest
import yaml

from proctor.ci.install import source
from proctor.errors import missing_extra
from tests.ci.lane_project import WORKFLOW, lay_out
from tests.ci.test_setup import errors, jobs_of
from tests.workspace import Workspace

VERSION = "{}.{}".format(*sys.version_info)
WHEEL = f".github/{source.wheel_name()}"
PIP = "python -m pip install"
PROJECT = '[project]\nname = "shop-bot"\nversion = "1"\ndependencies = ["six"]\n'
HATCH = PROJECT + '[build-system]\nbuild-backend = "hatchling.build"\n'
POETRY = "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-interaction"
UV_SYNC = f"uv sync --locked --python {VERSION}"
COMMIT = "a" * 40


def steps_of(workspace, file=WORKFLOW):
    return {step.get("name", step.get("uses")): step for step in jobs_of(workspace, file)["pull-request"]["steps"]}


def written(workspace, files, folder="", command=None):
    """Run `ci init` on a project in `folder`, and return its output and the lines of its Install step."""
    workspace.commit()
    project = lay_out(Workspace(workspace.root / folder))
    if command:
        project.replace("proctor.toml", 'entry = "bot:answer"', f"command = {json.dumps(command)}")
    for name, content in files.items():
        workspace.write(name, content)
    result = project.reported("ci", "init")
    assert result.code == 0, result.text
    return result.text, steps_of(workspace, result.json["file"])["Install"]["run"].splitlines()


def of_the_project(lines):
    return [line for line in lines if not any(word in line for word in ("renewed by", "activate", "GITHUB_PATH"))]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, []),
        ({"pyproject.toml": "[tool.ruff]"}, []),
        ({"requirements.txt": "six", "pyproject.toml": "[tool.ruff]"}, [f"{PIP} -r requirements.txt"]),
        ({"pyproject.toml": HATCH}, [f"{PIP} -e ."]),
        ({"pyproject.toml": HATCH, "requirements.txt": "six"}, [f"{PIP} -r requirements.txt", f"{PIP} -e ."]),
        ({"pyproject.toml": PROJECT, "src/shop/a.py": ""}, [f"{PIP} -e ."]),
        ({"pyproject.toml": PROJECT}, [f"{PIP} uv", "python -m uv pip install -r pyproject.toml"]),
        ({"pyproject.toml": PROJECT, "uv.lock": "version = 1", "requirements.txt": "six"}, [f"{PIP} uv", UV_SYNC]),
        ({"pyproject.toml": HATCH, "uv.lock": "version = 1", ".gitignore": "uv.lock"}, [f"{PIP} -e ."]),
        ({"pyproject.toml": PROJECT, "poetry.lock": ""}, [f"{PIP} poetry", f"{POETRY} --no-root"]),
        ({"pyproject.toml": PROJECT, "poetry.lock": "", "shop_bot/a.py": ""}, [f"{PIP} poetry", POETRY]),
        ({"requirements.txt": "\ufeffsix\r\n", "package.json": "{}"}, [f"{PIP} -r requirements.txt"]),
    ],
)
def test_python_is_installed_as_the_files_say(workspace, files, expected):
    _, lines = written(workspace, files)
    assert of_the_project(lines) == expected
    assert sum(WHEEL in line for line in lines) == 1


def test_a_member_of_a_uv_workspace_uses_its_lock_and_its_environment(workspace):
    lock = '[[package]]\nname = "shop-bot"\nsource = { editable = "apps/my bot" }'
    _, lines = written(workspace, {"uv.lock": lock, "apps/my bot/pyproject.toml": PROJECT}, "apps/my bot")
    assert f"(cd './apps/my bot' && {UV_SYNC})" in lines
    assert lines[2].startswith(f"uv pip install --python .venv ./{WHEEL}")
    assert ". ./.venv/bin/activate" in lines


def test_a_lock_above_the_project_that_does_not_list_it_is_anothers(workspace):
    _, lines = written(workspace, {"uv.lock": "version = 1", "bot/requirements.txt": "six"}, "bot")
    assert of_the_project(lines) == [f"(cd ./bot && {PIP} -r requirements.txt)"]


def test_the_files_are_looked_for_beside_the_agents_code(workspace):
    lay_out(workspace).replace("proctor.toml", "bot:answer", "backend/app.py:answer")
    workspace.write("backend/app.py", "")
    workspace.write("backend/requirements.txt", "six")
    workspace.proctor("ci", "init")
    assert f"(cd ./backend && {PIP} -r requirements.txt)" in steps_of(workspace)["Install"]["run"]


@pytest.mark.parametrize(("pinned", "used"), [("3.13.1", "3.13"), ("# ours\ncpython@3.12", "3.12"), ("3.9", VERSION)])
def test_the_python_is_the_pinned_one_if_proctor_runs_on_it(workspace, pinned, used):
    written(workspace, {".python-version": pinned})
    assert steps_of(workspace)["actions/setup-python@v7"]["with"] == {"python-version": used}


@pytest.mark.parametrize(
    ("allowed", "used"), [(">=3.9", VERSION), (">=3.99,<4", "3.99"), (">=3.10, <3.12", "3.11"), ("==3.12.*", "3.12")]
)
def test_without_a_pin_the_python_is_one_that_the_project_allows(workspace, allowed, used):
    written(workspace, {"pyproject.toml": f'{PROJECT}requires-python = "{allowed}"'})
    assert steps_of(workspace)["actions/setup-python@v7"]["with"] == {"python-version": used}


@pytest.mark.parametrize(
    ("files", "script", "expected"),
    [
        ({"bot/package.json": {}, "bot/package-lock.json": {}, "bot/a.js": ""}, "a.js", ["(cd ./bot && npm ci)"]),
        ({"bot/package.json": {}, "package-lock.json": {}}, "a.js", ["(cd ./bot && npm install --no-package-lock)"]),
        (
            {"bot/package.json": {"scripts": {"build": "tsc"}}, "package.json": {"workspaces": ["bot"]}}
            | {"package-lock.json": {}},
            "dist/a.js",
            ["npm ci", "(cd ./bot && npm run build)"],
        ),
    ],
)
def test_a_program_in_javascript_gets_node_and_its_packages(workspace, files, script, expected):
    _, lines = written(workspace, files | {".nvmrc": "22"}, "bot", ["node", script, "{{input}}"])
    assert of_the_project(lines) == expected
    assert steps_of(workspace, ".github/workflows/proctor-bot.yml")["actions/setup-node@v7"]["with"] == {
        "node-version-file": ".nvmrc"
    }


def test_gitlab_installs_in_a_subfolder_and_still_runs_the_gate_from_the_root(workspace):
    workspace.commit()
    project = lay_out(Workspace(workspace.root / "bot"))
    project.write("requirements.txt", "six")
    project.proctor("ci", "init", "--forge", "gitlab")
    assert "(cd ./bot && " in workspace.read(".gitlab/proctor-bot.yml")
    assert errors(project) == []


def test_a_project_that_lists_proctor_decides_its_version(workspace):
    _, lines = written(workspace, {"requirements.txt": "Proctor_Evals[mcp] @ git+https://example.com/p.git@v1"})
    assert lines == [f"{PIP} -r requirements.txt"]
    assert not (workspace.root / WHEEL).exists()


def test_a_proctor_that_uv_took_from_a_folder_of_this_machine_is_replaced(workspace):
    lock = '[[package]]\nname = "proctor-evals"\nsource = { directory = "../proctor" }'
    _, lines = written(workspace, {"uv.lock": lock, "pyproject.toml": PROJECT.replace("six", "proctor-evals")})
    assert "--frozen --no-install-package proctor-evals" in lines[1]
    assert WHEEL in lines[2]


def test_submodules_and_lfs_files_are_checked_out(workspace):
    written(workspace, {".gitmodules": "", "data/.gitattributes": "*.db filter=lfs"})
    inputs = steps_of(workspace)["actions/checkout@v7"]["with"]
    assert (inputs["submodules"], inputs["lfs"]) == ("recursive", True)


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        (
            {"url": "https://example.com/p.git", "vcs_info": {"vcs": "git", "commit_id": COMMIT}},
            f"'proctor-evals @ git+https://example.com/p.git@{COMMIT}'",
        ),
        ({"url": "https://me:secret@example.com/p.git", "vcs_info": {"vcs": "git", "commit_id": COMMIT}}, WHEEL),
        ({"url": "ssh://git@example.com/p.git", "vcs_info": {"vcs": "git", "commit_id": COMMIT}}, WHEEL),
        ({"url": "file:///gone/proctor", "dir_info": {}}, WHEEL),
        ({}, WHEEL),
    ],
)
def test_proctor_comes_from_where_this_copy_did_if_ci_can_read_that(workspace, monkeypatch, origin, expected):
    monkeypatch.setattr(source, "_origin", lambda: origin)
    _, [line] = written(workspace, {})
    assert expected in line
    assert (workspace.root / WHEEL).exists() == (expected == WHEEL)


@pytest.fixture
def served_wheel(tmp_path):
    """The address of this copy's wheel, on loopback."""
    (tmp_path / source.wheel_name()).write_bytes(source.wheel())
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/{source.wheel_name()}"
        server.shutdown()


def origin_after_installing(address, folder):
    """What pip writes down about a wheel that it installs from an address."""
    options = ["--isolated", "--no-index", "--no-deps", "--no-compile", "--no-cache-dir", f"--target={folder}"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, address], check=True, capture_output=True)
    [record] = folder.glob("*.dist-info/direct_url.json")
    return json.loads(record.read_bytes())


@pytest.mark.parametrize("query", ["", "?token=secret"])
def test_a_downloaded_proctor_is_pinned_by_its_hash_unless_its_address_may_hold_a_secret(
    workspace, monkeypatch, tmp_path, served_wheel, query
):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    origin = origin_after_installing(served_wheel + query, tmp_path / "installed")
    monkeypatch.setattr(source, "_origin", lambda: origin)
    pinned = f"'proctor-evals @ {served_wheel}#sha256={hashlib.sha256(source.wheel()).hexdigest()}'"
    _, [line] = written(workspace, {})
    assert (WHEEL if query else pinned) in line
    assert (workspace.root / WHEEL).exists() == bool(query)


def test_a_clone_is_named_by_its_commit_only_if_that_is_published_and_is_what_runs(workspace, monkeypatch):
    clone = Workspace(workspace.root.parent / "clone")
    clone.write("src/proctor/a.py", "old")
    commit = clone.commit()
    clone.git("remote", "add", "origin", "https://example.com/p.git")
    monkeypatch.setattr(source, "_origin", lambda: {"url": clone.root.as_uri(), "dir_info": {}})
    monkeypatch.setattr(source, "_package_files", lambda: {"proctor/a.py": b"old"})
    assert source.source_url() is None
    clone.git("update-ref", "refs/remotes/origin/main", commit)
    assert source.source_url() == f"git+https://example.com/p.git@{commit}"
    monkeypatch.setattr(source, "_package_files", lambda: {"proctor/a.py": b"edited"})
    assert source.source_url() is None


@pytest.mark.parametrize("forge", ["github", "gitlab"])
def test_writing_again_renews_the_source_and_keeps_to_a_wheel_once_there_is_one(workspace, monkeypatch, forge):
    def init(commit, *options):
        origin = {"url": "https://example.com/p.git", "vcs_info": {"vcs": "git", "commit_id": commit}}
        monkeypatch.setattr(source, "_origin", lambda: origin)
        return workspace.read(lay_out(workspace).reported("ci", "init", "--forge", forge, *options).json["file"])

    assert init("aaa").replace("@aaa", "@bbb") == init("bbb")
    with_a_wheel = init("bbb", "--wheel")
    assert "example.com" not in with_a_wheel
    assert init("ccc") == with_a_wheel


def test_the_wheel_is_a_whole_proctor(workspace):
    said, _ = written(workspace, {".gitignore": "*.whl"})
    assert "git add --force" in said
    script = f"import sys; sys.path.insert(0, {WHEEL!r}); import proctor.errors as it; print(it.__file__)"
    done = subprocess.run([sys.executable, "-c", script], cwd=workspace.root, capture_output=True, text=True)
    assert WHEEL in done.stdout
    names = zipfile.ZipFile(io.BytesIO(source.wheel())).namelist()
    assert any(name.endswith(".html") for name in names)
    assert not any(name.endswith((".pyc", "direct_url.json")) for name in names)


@pytest.mark.parametrize(
    ("code", "secrets"),
    [
        ("from openai import OpenAI", ["OPENAI_API_KEY"]),
        ("from agents import Agent", ["OPENAI_API_KEY"]),
        ("from langchain_anthropic import ChatAnthropic", ["ANTHROPIC_API_KEY"]),
        ("agent = Agent('groq:small')", ["GROQ_API_KEY"]),
        ("from google import genai\nos.getenv('GEMINI_API_KEY')", ["GEMINI_API_KEY"]),
        ("os.environ['STRIPE_KEY'], os.environ['SHOP'], os.environ['HOME']", ["PROCTOR_SHOP", "PROCTOR_STRIPE_KEY"]),
        ("os.getenv('MY_KEY', 'none'), os.getenv('MAX_TOKENS')\nos.environ['A_KEY'] = 'b'  # not openai", []),
    ],
)
def test_the_gate_gets_the_keys_that_the_agents_code_uses(workspace, code, secrets):
    written(workspace, {"bot.py": "import client", "client.py": code, ".env": "SHOP=north"})
    variables = steps_of(workspace)["Gate"].get("env", {})
    assert [value.split()[1] for value in variables.values() if "secrets." in value] == [
        f"secrets.{name}" for name in secrets
    ]


@pytest.mark.parametrize("code", ["from langchain_tavily import A", "const a = require('@langchain/tools/tavily_a')"])
def test_the_gate_gets_a_key_that_the_user_has_set_for_a_library_of_the_agents(workspace, monkeypatch, code):
    for name in ("TAVILY_API_KEY", "LANGCHAIN_API_KEY", "STRIPE_API_KEY"):
        monkeypatch.setenv(name, "set")
    written(workspace, {"bot.py": f"import serper\n{code}"})
    variables = steps_of(workspace)["Gate"]["env"]
    assert [name for name in variables if name.endswith("_KEY")] == ["TAVILY_API_KEY"]
    assert variables["TAVILY_API_KEY"] == "${{ secrets.PROCTOR_TAVILY_API_KEY }}"


def test_a_variable_that_the_workflow_sets_is_not_hidden_by_a_secret(workspace):
    written(workspace, {})
    workspace.replace(WORKFLOW, "\njobs:", "\nenv: {SEARCH_KEY: none}\njobs:")
    workspace.write("bot.py", "os.environ['SEARCH_KEY']")
    workspace.proctor("ci", "init")
    assert "SEARCH_KEY" not in steps_of(workspace)["Gate"].get("env", {})
    assert yaml.safe_load(workspace.read(WORKFLOW))["env"] == {"SEARCH_KEY": "none"}


def test_a_missing_extra_names_its_packages_and_not_proctor():
    assert str(missing_extra("sql", "This")).endswith('Run: pip install "psycopg[binary]>=3.2"')
