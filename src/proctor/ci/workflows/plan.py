"""Gathers from a project what every forge's workflow is written from."""

import re
import shlex
import sys
from pathlib import PurePosixPath

from proctor.ci.answers import reusing_lanes
from proctor.ci.workflows.shell import is_wrapper
from proctor.files.layout import ANSWERS
from proctor.models.settings import split_route
from proctor.project.ci_settings import BEFORE_MERGE, Lane
from proctor.project.project import Project

ARTIFACTS = ".proctor/artifacts"
INSTALL_NOTE = "Yours to edit, and kept. It must install Proctor and all that the agent imports."

_GATE_LINE = re.compile(r"^ *(?:- )?(?:run: )?(?P<prefix>(?:[\w.][\w ./-]*[ /])?)proctor gate --lane", re.MULTILINE)


def posts_a_report(lane: Lane) -> bool:
    """Tell whether a lane's job posts a comment or an issue."""
    return "pull_request" in lane.on or "schedule" in lane.on


def has_board(lane: Lane) -> bool:
    """Tell whether a lane's job adds the scoreboard to its artifact."""
    return lane.record or "schedule" in lane.on


class WorkflowPlan:
    """The lanes, names and commands that go into a project's workflow."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.root = project.repository_root
        self.prefix = project.prefix
        self.branch = project.main_branch
        self.release_tags = project.config.ci.release_tags
        self.python = f"{sys.version_info.major}.{sys.version_info.minor}"
        self.name = re.sub(r"[^\w-]+", "-", f"proctor-{self.prefix}").strip("-")
        """The file's name. It also keeps the jobs, caches and artifacts of two projects apart."""
        self.lanes = {name: lane for name, lane in project.config.lanes.items() if not lane.external}
        self.manual_lanes = [name for name, lane in self.lanes.items() if "manual" in lane.on]
        self.lanes_before_merge = [name for name, lane in self.lanes.items() if BEFORE_MERGE.intersection(lane.on)]
        self.reusing_lanes = [name for name in reusing_lanes(project.config) if name in self.lanes]
        """If there are any, the workflow carries main's answers, and has a job that tops them up."""
        self.push_lanes = [name for name, lane in self.lanes.items() if "push" in lane.on]
        self.answers = self.prefix + ANSWERS
        self._command_prefix = ""

    def fetches_answers(self, lane: str) -> bool:
        return lane in self.reusing_lanes or self.saves_answers(lane)

    def saves_answers(self, lane: str) -> bool:
        """A lane that records never runs before a merge."""
        return bool(self.reusing_lanes) and self.lanes[lane].record

    @property
    def lane_like_top_up(self) -> str:
        """The lane whose set-up the top-up's job starts from. One that runs on main needs nothing of a pull request."""
        on_main = (name for name, lane in self.lanes.items() if lane.record or "push" in lane.on)
        return next(on_main, self.reusing_lanes[0])

    def adopt_command_prefix(self, existing_text: str) -> None:
        """Keep what the user has put before `proctor`, such as "uv run ", since that is where it is installed."""
        found = _GATE_LINE.search(existing_text)
        prefix = found["prefix"] if found else ""
        if prefix.endswith("/") or is_wrapper(prefix.partition(" ")[0]):
            self._command_prefix = prefix

    def check_name(self, lane: str) -> str:
        """Return what a branch's rules call the lane's job."""
        return f"{lane} ({self.prefix.rstrip('/')})" if self.prefix else lane

    def command(self, arguments: str) -> str:
        """Write the command that runs Proctor on the project, from the repository's root."""
        folder = f" -C {shlex.quote(self.prefix.rstrip('/'))}" if self.prefix else ""
        return f"{self._command_prefix}proctor {arguments}{folder}"

    def board_command(self) -> str:
        return self.command(f"board --out {shlex.quote(f'{self.prefix}{ARTIFACTS}/board')}")

    @property
    def keys(self) -> list[str]:
        """The variables that hold the keys of the providers, endpoints and servers in use."""
        table = self.project.config.table
        providers = {split_route(route)[0] for role in table.roles for route in table.routes(role)}
        agents = self.project.config.agents.values()
        names = {table.provider(name).key_env for name in providers} | {agent.key_env for agent in agents}
        names |= {server.key_env for agent in agents for server in agent.mcp.values()}
        return sorted(filter(None, names))

    @property
    def install(self) -> str:
        """A first guess at the install command, from the nearest list of dependencies."""
        here = PurePosixPath(self.prefix)
        for folder in (here, *here.parents):
            if (self.root / folder / "requirements.txt").is_file():
                return f"python -m pip install -r {shlex.quote(str(folder / 'requirements.txt'))}"
            if (self.root / folder / "pyproject.toml").is_file():
                return f"python -m pip install -e {shlex.quote(f'./{folder}' if folder.parts else '.')}"
        return f"python -m pip install -r {shlex.quote(f'{self.prefix}requirements.txt')}"
