"""GitHub, as a `Forge`.

Any command in a CI job may load this module for the event. The HTTP client and the workflow code are slow to import
and most commands need neither, so they are imported where they are used.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from proctor.ci.event import Event
from proctor.ci.forge import Forge
from proctor.ci.github import WORKFLOWS
from proctor.ci.github.event import read_event

if TYPE_CHECKING:
    from proctor.ci.forge_api import ForgeApi
    from proctor.ci.workflows.editing import ExistingWorkflow
    from proctor.ci.workflows.plan import WorkflowPlan
    from proctor.ci.workflows.simulation import WorkflowFiles
    from proctor.project.project import Project


class Github(Forge):
    name = "github"
    folder = ".github"

    def read_event(self, main_branch: str | None = None) -> Event:
        return read_event(main_branch)

    def token(self) -> str:
        return (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()

    def api(self) -> ForgeApi:
        from proctor.ci.github.api import GithubApi

        return GithubApi(self.token())

    def server_url(self) -> str:
        return os.environ.get("GITHUB_SERVER_URL", "")

    def workflow_files(self, root: Path) -> list[str]:
        paths = sorted((root / WORKFLOWS).glob("*.y*ml"))
        return [f"{WORKFLOWS}/{path.name}" for path in paths if path.is_file() and path.suffix in (".yml", ".yaml")]

    def read_workflows(self, root: Path, project: Project) -> WorkflowFiles:
        from proctor.ci.github.reader import GithubWorkflows

        return GithubWorkflows(root, self.workflow_files(root), project)

    def is_set_up(self, root: Path) -> bool:
        return (root / WORKFLOWS).is_dir()

    def workflow_path(self, plan: WorkflowPlan) -> str:
        return f"{WORKFLOWS}/{plan.name}.yml"

    def workflow_text(self, plan: WorkflowPlan, existing: ExistingWorkflow | None) -> str:
        from proctor.ci.github.writer import workflow_text

        return workflow_text(plan, existing)

    def setup_steps(self, plan: WorkflowPlan) -> list[str]:
        from proctor.ci.github.writer import is_enterprise_server

        if plan.secrets:
            named = (secret if secret == name else f"{secret} (for {name})" for name, secret in plan.secrets.items())
            steps = [f"Add the secrets: {', '.join(named)}. If you use Dependabot, add them to its secrets too."]
        else:
            steps = ["If the agent needs a key, give it to each Gate step under `env`."]
        if checks := [plan.check_name(lane) for lane in plan.lanes_before_merge]:
            steps.append(f"Require these jobs' checks in the branch's rules: {', '.join(checks)}.")
        if is_enterprise_server(plan):
            steps.append("The origin looks like GitHub Enterprise Server. If it is not, use upload-artifact@v7.")
        return steps


FORGE = Github()
