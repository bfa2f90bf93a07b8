"""The forges that Proctor supports, and the interface behind which each keeps what is particular to it.

To add one, make a folder beside github/ and gitlab/ whose forge.py has a `FORGE`, an instance of a `Forge` subclass,
and list it in `FORGES`. Every command imports this module, so a forge's own code is loaded only when it is asked for.

gitlab/ is the shorter one to copy: event.py reads the job's variables, api.py posts comments, writer.py writes the
workflow, and reader.py reads one back for lint. Describe the new forge in docs/reference/ci.md.
"""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pathlib import Path

    from proctor.ci.event import Event
    from proctor.ci.forge_api import ForgeApi
    from proctor.ci.workflows.editing import ExistingWorkflow
    from proctor.ci.workflows.plan import WorkflowPlan
    from proctor.ci.workflows.simulation import WorkflowFiles
    from proctor.project.project import Project
    from proctor.results.run import Run


class ForgeEntry(NamedTuple):
    """What must be known of a forge without loading its code."""

    ci_name: str
    detected_by: tuple[str, ...]
    """Environment variables, any one of which shows that this is a job of the forge's CI."""
    event_variables: str
    """A regular expression for the variables from which the gate finds its base. No workflow may change them."""


FORGES = {
    "github": ForgeEntry(
        ci_name="GitHub Actions",
        detected_by=("GITHUB_ACTIONS", "GITHUB_EVENT_NAME", "GITHUB_EVENT_PATH"),
        event_variables=r"GITHUB_(EVENT_\w+|BASE_REF|REF)",
    ),
    "gitlab": ForgeEntry(
        ci_name="GitLab CI",
        detected_by=("GITLAB_CI", "CI_API_V4_URL"),
        event_variables=r"GITLAB_CI|CI_(PIPELINE_SOURCE|MERGE_REQUEST_\w+|COMMIT_\w+|API_V4_URL)",
    ),
}
"""By the name of the forge's folder, which is also the value of --forge."""

DEFAULT_FORGE = "github"


class Forge(ABC):
    """A service that hosts repositories and runs their CI."""

    name: str
    """Its key in `FORGES`."""
    folder: str
    """Where a repository keeps its files for this forge."""

    # Inside a CI job

    @abstractmethod
    def read_event(self, main_branch: str | None = None) -> Event:
        """Read from the environment what started this job. `main_branch` is the forge's default one unless given."""

    @abstractmethod
    def token(self) -> str:
        """Return the token with which this job may write to the forge, or "" if it has none."""

    def push_token(self) -> str:
        """Return the token with which this job may push to the data branch, or "" if it has none."""
        return self.token()

    @abstractmethod
    def api(self) -> ForgeApi:
        """Make a client for comments and issues. Raises ForgeError if a variable that it needs is missing."""

    @abstractmethod
    def server_url(self) -> str:
        """Return the only address to which git may send the token, or "" if it is not known."""

    def push_address(self, remote: str) -> str:
        """Return where to push with the token, given the remote that the user named."""
        return remote

    def reports(self, run: Run, prefix: str) -> dict[str, bytes]:
        """Return, by file name, the reports that only this forge reads from a job's artifacts."""
        return {}

    # For `proctor lint`

    @abstractmethod
    def workflow_files(self, root: Path) -> list[str]:
        """List the files from which the forge would start workflows, as paths from `root`."""

    @abstractmethod
    def read_workflows(self, root: Path, project: Project) -> WorkflowFiles:
        """Parse those files, so that events can be simulated on them."""

    # For `proctor ci init`

    @abstractmethod
    def is_set_up(self, root: Path) -> bool:
        """Tell whether the repository at `root` already uses this forge's CI."""

    @abstractmethod
    def workflow_path(self, plan: WorkflowPlan) -> str:
        """Return the path, from the repository's root, of the workflow that Proctor writes."""

    @abstractmethod
    def workflow_text(self, plan: WorkflowPlan, existing: ExistingWorkflow | None) -> str:
        """Write the workflow, keeping what the user has added to the existing one."""

    def register_workflow(self, plan: WorkflowPlan) -> list[str]:
        """Make the forge run the written file, if it does not by itself. Returns what is left for the user to do."""
        return []

    @abstractmethod
    def setup_steps(self, plan: WorkflowPlan) -> list[str]:
        """List what the user must do once on the forge, such as adding secrets."""


def load_forge(name: str) -> Forge:
    """Import the forge that `FORGES` lists under `name`."""
    forge: Forge = import_module(f"proctor.ci.{name}.forge").FORGE
    return forge


def all_forges() -> list[Forge]:
    return [load_forge(name) for name in FORGES]


def current_forge() -> Forge | None:
    """Return the forge whose CI runs this process: None in a terminal, and in any other CI."""
    for name, entry in FORGES.items():
        if any(map(os.environ.get, entry.detected_by)):
            return load_forge(name)
    return None
