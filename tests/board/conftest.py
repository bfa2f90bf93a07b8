import os
import shutil
from contextlib import ExitStack

import pytest

from proctor.board.export import export
from proctor.project.project import Project
from tests.board import chromium as real
from tests.board.endings import answers_well, open_project
from tests.board.serving import serving
from tests.board.shop import live_through, open_shop
from tests.fake_provider import FakeProvider
from tests.workspace import Workspace


@pytest.fixture(scope="session")
def _shop(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("board") / "shop")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name == "CI" or name.startswith(("GIT", "CI_", "PROCTOR_"))]:
            patch.delenv(name)
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        for role in ("AUTHOR", "COMMITTER"):
            patch.setenv(f"GIT_{role}_NAME", "Tests")
            patch.setenv(f"GIT_{role}_EMAIL", "tests@example.invalid")
        open_shop(workspace, 12)
        return workspace.root, live_through(workspace, "outage track cases judge same brief", 12)


@pytest.fixture
def shop(_shop, tmp_path):
    """A copy of the shop after six recorded runs, which are in `runs`. The last broke where-is-1184 and -1192."""
    workspace = Workspace(shutil.copytree(_shop[0], tmp_path / "shop"))
    workspace.runs = _shop[1]
    return workspace


@pytest.fixture
def fake(workspace):
    """The loopback provider of the project in `workspace`."""
    with FakeProvider(answers_well) as provider:
        open_project(workspace, provider)
        yield provider


# Playwright keeps an event loop running in this thread, so it must be gone before other packages' tests.
@pytest.fixture(scope="module")
def browser():
    if not real.CHROMIUM:
        pytest.skip("chromium is not on PATH")
    with real.chromium() as launched:
        yield launched


@pytest.fixture
def tab(browser):
    """Fails the test on a script error, a breach of the content policy, or a request that leaves the machine."""
    page, faults = browser.new_page(), []
    page.set_default_timeout(20_000)
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
    page.on(
        "request", lambda sent: sent.url.startswith(("file:", "blob:", "http://127.0.0.1")) or faults.append(sent.url)
    )
    yield page
    page.close()
    assert faults == []


@pytest.fixture
def other_tab(browser):
    """Someone else's browser, which shares no storage with `tab`."""
    with browser.new_context() as context:
        yield context.new_page()


@pytest.fixture(params=["served", "from disk"])
def opened(request, tmp_path):
    """A function that gives a project's board an address, in either way."""
    with ExitStack() as stack:

        def address(workspace, transcripts=True):
            if request.param == "served":
                return stack.enter_context(serving(workspace))
            export(Project(workspace.root), tmp_path / "out", transcripts=transcripts)
            return f"{(tmp_path / 'out').as_uri()}/"

        yield address
