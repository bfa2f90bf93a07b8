import os
import signal

import pytest
from hypothesis import settings

from proctor.redaction import known_secrets
from tests.workspace import Workspace

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_OUTSIDE = (
    "GITHUB_",
    "GITLAB_",
    "CI_",
    "GIT_",
    "GH_",
    "OPENAI_",
    "ANTHROPIC_",
    "AZURE_OPENAI_",
    "GEMINI_",
    "GOOGLE_GEMINI_",
    "PROCTOR_",
)


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, request):
    """No test sees the machine's keys, git settings or CI variables.

    Importing a framework takes a new process seconds. So only tests marked `workers`, and commands that a test starts
    as processes, run the agent in workers. The others run the same code in the test's process.
    """
    for name in [name for name in os.environ if name in ("CI", "COLUMNS") or name.startswith(_OUTSIDE)]:
        monkeypatch.delenv(name)
    if not request.node.get_closest_marker("workers"):
        monkeypatch.setenv("PROCTOR_IN_PROCESS", "1")
    known_secrets.clear()
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "Tests")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "tests@example.invalid")


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "project")


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and so would the commands that tests send it to.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=6, help="How often the test of resuming kills a run.")
    parser.addoption("--gates", type=int, default=20, help="How many changes the gate's property test generates.")
