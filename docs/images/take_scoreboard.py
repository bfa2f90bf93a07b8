"""Take scoreboard.png, the README's picture of a suite's page.

Run: python docs/images/take_scoreboard.py [PROJECT SUITE]

With no arguments it first records 26 runs of the shop agent in tests/board, one for each commit of a short story.
"""

import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from proctor.board.addresses import suite_page
from tests.board.chromium import chromium, served
from tests.board.shop import live_through, open_shop
from tests.workspace import Workspace

STORY = "same " * 4 + "track " + "same " * 6 + "cases same same outage same same judge " + "same " * 6 + "same brief"
CASES = 32
WIDTH, GRID_ROWS = 1160, 8


def take(project: Path, suite: str) -> None:
    with served(project) as address, chromium() as browser:
        tab = browser.new_page(viewport={"width": WIDTH, "height": 1200})
        assert tab.goto(address + suite_page(suite)).ok, f"{suite} has no runs"
        last = tab.locator(".grid tbody tr").all()[:GRID_ROWS][-1].bounding_box()
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": last["y"] + last["height"]}
        tab.screenshot(path=Path(__file__).with_name("scoreboard.png"), clip=clip)


def main() -> None:
    if sys.argv[1:]:
        project, suite = sys.argv[1:]
        take(Path(project), suite)
        return
    for role in ("AUTHOR", "COMMITTER"):
        os.environ |= {f"GIT_{role}_NAME": "Screenshot", f"GIT_{role}_EMAIL": "screenshot@example.invalid"}
    with tempfile.TemporaryDirectory() as scratch:
        workspace = Workspace(Path(scratch, "shop"))
        open_shop(workspace, CASES)
        live_through(workspace, STORY, CASES)
        take(workspace.root, "orders")


if __name__ == "__main__":
    main()
