"""GitLab, as a `Forge`.

Any command in a CI job may load this module for the event. The HTTP client and the pipeline code are slow to import
and most commands need neither, so they are imported where they are used.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from proctor.ci.event import Event
from proctor.ci.forge import Forge
from proctor.ci.gitlab import PIPELINE, schedule_description
from proctor.ci.gitlab.event import read_event

if TYPE_CHECKING:
    from proctor.ci.forge_api import ForgeApi
    from proctor.ci.workflows.editing import ExistingWorkflow
    from proctor.ci.workflows.plan import WorkflowPlan
    from proctor.ci.workflows.simulation import WorkflowFiles
    from proctor.project.project import Project
    from proctor.results.run import Run


class Gitlab(Forge):
    name = "gitlab"
    folder = ".gitlab"

    def read_event(self, main_branch: str | None = None) -> Event:
        return read_event(main_branch)

    def token(self) -> str:
        return os.environ.get("GITLAB_TOKEN", "").strip()

    def push_token(self) -> str:
        # A merge request's code can read GITLAB_TOKEN, so the right to push is better kept in a protected variable.
        return os.environ.get("GITLAB_PUSH_TOKEN", "").strip() or self.token()

    def api(self) -> ForgeApi:
        from proctor.ci.gitlab.api import GitlabApi

        return GitlabApi(self.token())

    def server_url(self) -> str:
        return os.environ.get("CI_SERVER_URL", "")

    def push_address(self, remote: str) -> str:
        # The address of origin holds the job's own token, which cannot push.
        page = os.environ.get("CI_PROJECT_URL")
        return f"{page}.git" if page else remote

    def reports(self, run: Run, prefix: str) -> dict[str, bytes]:
        from proctor.ci.gitlab import code_quality

        return {code_quality.FILE: code_quality.render(run, prefix)}

    def workflow_files(self, root: Path) -> list[str]:
        return [PIPELINE] if self.is_set_up(root) else []

    def read_workflows(self, root: Path, project: Project) -> WorkflowFiles:
        from proctor.ci.gitlab.reader import GitlabPipeline

        return GitlabPipeline(root, project.main_branch)

    def is_set_up(self, root: Path) -> bool:
        return (root / PIPELINE).is_file()

    def workflow_path(self, plan: WorkflowPlan) -> str:
        return f"{self.folder}/{plan.name}.yml"

    def workflow_text(self, plan: WorkflowPlan, existing: ExistingWorkflow | None) -> str:
        from proctor.ci.gitlab.writer import pipeline_text

        return pipeline_text(plan, existing)

    def register_workflow(self, plan: WorkflowPlan) -> list[str]:
        from proctor.ci.gitlab.joining import join_pipeline

        return join_pipeline(plan, self.workflow_path(plan))

    def setup_steps(self, plan: WorkflowPlan) -> list[str]:
        steps = []
        if plan.install.node and (file := plan.install.node.version_file):
            steps.append(f"The jobs install Debian's Node. For the version in {file}, set an `image` that has it.")
        unprotected = 'Mask each, and clear "Protect variable", or merge requests will not get it.'
        if plan.secrets:
            steps.append(f"Add the variables: {', '.join(plan.secrets)}. {unprotected}")
        if plan.lanes_before_merge:
            steps.append('Turn on "Pipelines must succeed".')
        steps.append(
            "For comments and issues, add GITLAB_TOKEN, masked and not protected: a project's token with the api scope "
            "and only the Reporter role, since a merge request's code can read it."
        )
        if plan.reusing_lanes or any(lane.record for lane in plan.lanes.values()):
            steps.append(
                "For the data branch, add GITLAB_PUSH_TOKEN, masked and protected: a project's token with the "
                "write_repository scope and the Developer role."
            )
        for name, lane in plan.lanes.items():
            if lane.cron:
                description = schedule_description(name)
                steps.append(f'Add a pipeline schedule "{lane.cron}" on {plan.branch}, described as "{description}".')
        return steps


FORGE = Gitlab()
