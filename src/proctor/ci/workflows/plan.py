"""Gathers from a project what every forge's workflow is written from."""

import re
import shlex
from functools import cached_property

from proctor.ci.answers import reusing_lanes
from proctor.ci.install.keys import configured_keys, secrets_read_by_code
from proctor.ci.install.script import InstallScript
from proctor.ci.install.tree import Tree
from proctor.ci.workflows.shell import is_wrapper
from proctor.files.layout import ANSWERS
from proctor.project.ci_settings import BEFORE_MERGE, Lane
from proctor.project.project import Project

ARTIFACTS = ".proctor/artifacts"
WHY_MINUTES = 10

_WHY_REQUESTS = 200
_WHY_BUDGET = re.compile(r"proctor why --max-requests[ =](\d+)")
_GATE_LINE = re.compile(r"^ *(?:- )?(?:run: )?(?P<prefix>(?:[\w.][\w ./-]*[ /])?)proctor gate --lane", re.MULTILINE)


def posts_a_report(lane: Lane) -> bool:
    """Tell whether a lane's job posts a comment or an issue."""
    return "pull_request" in lane.on or "schedule" in lane.on


def has_board(lane: Lane) -> bool:
    """Tell whether a lane's job adds the scoreboard to its artifact."""
    return lane.record or "schedule" in lane.on


class WorkflowPlan:
    """The lanes, names and commands that go into a project's workflow."""

    def __init__(self, project: Project, forge_folder: str, *, wants_wheel: bool = False) -> None:
        self.project = project
        self.root = project.repository_root
        self.prefix = project.prefix
        self.branch = project.main_branch
        self.names_its_branch = project.config.ci.main_branch is not None
        """The main branch may not be the forge's default one."""
        self.release_tags = project.config.ci.release_tags
        self.name = re.sub(r"[^\w-]+", "-", f"proctor-{self.prefix}").strip("-")
        """The file's name. It also keeps the jobs, caches and artifacts of two projects apart."""
        self.lanes = {name: lane for name, lane in project.config.lanes.items() if not lane.external}
        self.manual_lanes = [name for name, lane in self.lanes.items() if "manual" in lane.on]
        self.lanes_before_merge = [name for name, lane in self.lanes.items() if BEFORE_MERGE.intersection(lane.on)]
        self.reusing_lanes = [name for name in reusing_lanes(project.config) if name in self.lanes]
        """If there are any, the workflow carries main's answers, and has a job that tops them up."""
        self.push_lanes = [name for name, lane in self.lanes.items() if "push" in lane.on]
        self.answers = self.prefix + ANSWERS
        self._forge_folder = forge_folder
        self._wants_wheel = wants_wheel
        self._existing_text = ""
        self._command_prefix = ""

    def verdicts_key(self, lane: str) -> str:
        """Start the key of a lane's cache. No lane's name has a dot, so this never starts another lane's key."""
        return f"{self.name}-{lane}.verdicts-"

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

    def build_on(self, existing_text: str) -> None:
        """Take account of the file that is there. A prefix such as "uv run " says where Proctor is installed."""
        self._existing_text = existing_text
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

    def why_command(self) -> str:
        """Write the search for a red gate's causes, with the budget that the file gives it, if it does."""
        found = _WHY_BUDGET.search(self._existing_text)
        return self.command(f"why --max-requests {found[1] if found else _WHY_REQUESTS}")

    def board_command(self) -> str:
        return self.command(f"board --out {shlex.quote(f'{self.prefix}{ARTIFACTS}/board')}")

    @cached_property
    def tree(self) -> Tree:
        return Tree(self.project)

    @cached_property
    def install(self) -> InstallScript:
        return InstallScript(self.tree, self._forge_folder, wants_wheel=self._wants_wheel)

    @cached_property
    def secrets(self) -> dict[str, str]:
        """Each variable that the agent and the models need, with the name of the secret that holds it."""
        in_code = secrets_read_by_code(self.tree, self.install.node.packages if self.install.node else ())
        # What the file already sets, wherever it does, must not be hidden by a secret that nobody has added.
        new = {name: secret for name, secret in in_code.items() if not re.search(rf"\b{name}\b", self._existing_text)}
        return new | {name: name for name in configured_keys(self.project.config)}
