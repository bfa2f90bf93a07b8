"""Joins Proctor's jobs to the team's own .gitlab-ci.yml, without taking the team's jobs out of what decides a merge.

A job that asks for merge requests starts a second pipeline for them, and GitLab then lets that one alone decide. Jobs
with no rules are in it only if the file has `workflow: rules`.
"""

import re

from proctor.ci.gitlab import PIPELINE
from proctor.ci.gitlab.reader import DEFAULT_STAGE, GitlabPipeline, joining_fix, read_pipeline
from proctor.ci.workflows.plan import WorkflowPlan
from proctor.ci.workflows.simulation import as_mapping
from proctor.files.documents import Document
from proctor.files.io import read_text, write_whole
from proctor.files.yaml_writer import with_entry
from proctor.text.wording import join

_WORKFLOW_RULES = """\
# Only a merge request's own pipeline decides whether it may merge. These rules put every job that has none of its own
# in that pipeline, and keep the same push from also starting a pipeline for the branch.
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_OPEN_MERGE_REQUESTS && $CI_COMMIT_REF_PROTECTED == "false"
      when: never
    - when: always
"""
_STAGE_OF_CHECKS = re.compile("test|check|verif|eval|qa|quality")


def stage_for_lanes(stages: list[str]) -> str:
    """Pick one of the pipeline's stages. If none is for checks, the first is sure to come before any release."""
    usable = [stage for stage in stages if not stage.startswith(".")] or [DEFAULT_STAGE]
    return DEFAULT_STAGE if DEFAULT_STAGE in usable else next(filter(_STAGE_OF_CHECKS.search, usable), usable[0])


def join_pipeline(plan: WorkflowPlan, file: str) -> list[str]:
    """Include `file` from .gitlab-ci.yml, unless that would do harm. Returns what the user must know or do."""
    path = plan.root / PIPELINE
    if not path.exists():
        write_whole(path, _with_include("", None, file).encode())
        return []
    documents = read_pipeline(plan.root)
    if any(document.file == file for document in documents):
        return []

    pipeline = GitlabPipeline(plan.root, plan.branch)
    jobs = pipeline.jobs()
    text, notes = _with_include(read_text(path, PIPELINE), documents[-1], file), []
    if plan.lanes_before_merge and not any(job.on_merge_request for job in jobs):
        if obstacle := _obstacle(pipeline):
            return [f"{PIPELINE} does not include {file} yet. {obstacle} Then run `proctor ci init` again."]
        if jobs and not pipeline.has("workflow"):
            text += f"\n{_WORKFLOW_RULES}"
            notes.append(
                f"Review the `workflow` rules that {PIPELINE} now has. They run your jobs in the merge request's "
                "pipeline, where they still block it, and where CI_COMMIT_BRANCH is not set."
            )
    newline = "\r\n" if b"\r\n" in path.read_bytes() else "\n"
    write_whole(path, text.replace("\n", newline).encode())

    scheduled = [job.name for job in jobs if job.on_schedule and not job.is_proctors]
    if scheduled and any(lane.cron for lane in plan.lanes.values()):
        notes.append(
            f"A schedule would also run {join(scheduled)}. To keep a job out, make its first rule "
            '`{if: $CI_PIPELINE_SOURCE == "schedule", when: never}`.'
        )
    return notes


def _obstacle(pipeline: GitlabPipeline) -> str | None:
    """Say what the user must change before a pipeline with no jobs for merge requests can have Proctor's."""
    why = "Proctor would start a pipeline for merge requests, and only that one decides whether they may merge."
    jobs = [job for job in pipeline.jobs() if job.on_branch and job.blocks]
    if pipeline.has("workflow") and not pipeline.runs_merge_requests():
        return f'{why} Add `if: $CI_PIPELINE_SOURCE == "merge_request_event"` to your `workflow: rules`.'
    if pipeline.has_unseen_parts and not pipeline.has("workflow"):
        return (
            f"{why} See that the jobs which you include from elsewhere run in it, and add `workflow: rules` that allow "
            "it, such as `- when: always`."
        )
    if any(job.has_rules for job in jobs) or (jobs and pipeline.has("workflow")):
        return f"{why} {joining_fix(jobs)}"
    return None


def _with_include(text: str, document: Document | None, file: str) -> str:
    """Add `file` under `include`, in whichever form that is written."""
    text = text.removesuffix("\n") + "\n" if text else ""
    old = as_mapping(document.data).get("include") if document else None
    if not document or "include" not in as_mapping(document.data):
        return f"{text}\ninclude:\n  - local: {file}\n".removeprefix("" if text else "\n")
    lines = text.split("\n")
    first = (document.line(("include", 0)) or 1) - 1
    if isinstance(old, list) and (dash := re.match(r" *- ", lines[first])):
        return "\n".join([*lines[:first], f"{dash[0]}local: {file}", *lines[first:]])
    entries = old if isinstance(old, list) else [old] if old else []
    return with_entry(text, (), "include", [{"local": file}, *entries])
