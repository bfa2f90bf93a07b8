"""Writes the GitLab pipeline, with one job for each lane. Each extends a set-up job that is the user's to edit."""

import re
from typing import Any

from proctor.ci.gitlab import code_quality, schedule_description
from proctor.ci.gitlab.joining import stage_for_lanes
from proctor.ci.gitlab.reader import DEFAULT_STAGE, PIPELINE_SOURCES, GitlabPipeline
from proctor.ci.install import script
from proctor.ci.lanes.reuse import VERDICTS
from proctor.ci.lanes.watch import glob_regex
from proctor.ci.workflows.editing import ExistingWorkflow, commented, sections_text
from proctor.ci.workflows.plan import ARTIFACTS, WHY_MINUTES, WorkflowPlan, has_board, posts_a_report
from proctor.ci.workflows.simulation import as_list, as_mapping
from proctor.files.layout import ANSWERS
from proctor.project.ci_settings import BEFORE_MERGE, ON_A_CHANGE, Lane, Trigger

_HEADER = """\
# Written by `proctor ci init` from the lanes in proctor.toml, and checked by `proctor lint`.
# Writing it again replaces the lanes' rules and commands. The set-up, and your own jobs, lines and settings are kept.

"""
_CODE = "proctor_exit"
"""The shell's variable for the exit code of a job's first command."""
_NO_CAUSES = "proctor-no-causes.json"
"""GitLab shows a merge request's Code Quality report only if its target has one to compare it with."""
_PROCTOR_COMMAND = re.compile(rf"proctor (gate|why|ci|board) |{_CODE}|{_NO_CAUSES}")
_DROPPED_JOB_KEYS = ("allow_failure", "when", "only", "except", "cache")


def pipeline_text(plan: WorkflowPlan, existing: ExistingWorkflow | None) -> str:
    """Write the whole file."""
    set_up = f".{plan.name}-setup"
    pipeline: dict[str, Any] = {set_up: commented(script.NOTE, _set_up_job(plan), set_up)}
    jobs = {
        f"{plan.name}-{name}": {"extends": set_up} | _job(plan, name, lane, existing)
        for name, lane in plan.lanes.items()
    }
    top_up = f"{plan.name}:top-up"  # no lane's name has a colon
    if plan.reusing_lanes:
        jobs[top_up] = {"extends": set_up} | _top_up_job(plan, top_up, existing)
    _put_in_a_listed_stage(plan, jobs, existing, set_up)
    if existing:
        for key, value in as_mapping(existing.data).items():
            was_a_lane = key.startswith(plan.name) and "proctor gate --lane" in str(as_mapping(value).get("script"))
            if key not in (*jobs, top_up) and not was_a_lane:
                pipeline[key] = existing.keep(key)
    return _HEADER + sections_text(pipeline | jobs)


def _put_in_a_listed_stage(
    plan: WorkflowPlan, jobs: dict[str, dict[str, Any]], existing: ExistingWorkflow | None, set_up: str
) -> None:
    """GitLab refuses the whole pipeline if one job's stage is not listed, the default one included."""
    pipeline = GitlabPipeline(plan.root, plan.branch)
    stages = pipeline.stages()
    for key, job in jobs.items():
        chosen = (_old_job(existing, set_up) | _old_job(existing, key)).get("stage")
        if job.get("stage") == ".post" or (pipeline.has_unseen_parts and not pipeline.has("stages")):
            continue
        if (DEFAULT_STAGE if chosen in (None, ".post") else chosen) not in (".pre", *stages):
            job["stage"] = stage_for_lanes(stages)


def _set_up_job(plan: WorkflowPlan) -> dict[str, Any]:
    lines = plan.install.lines()
    if plan.install.node:
        lines.insert(0, "command -v npm || (apt-get update && apt-get install --yes --no-install-recommends npm)")
    job: dict[str, Any] = {"image": f"python:{plan.install.python.version}"}
    if plan.tree.has_submodules:
        job["variables"] = {"GIT_SUBMODULE_STRATEGY": "recursive"}
    return job | {"before_script": ["\n".join([*lines, ""])]}


def _job(plan: WorkflowPlan, name: str, lane: Lane, existing: ExistingWorkflow | None) -> dict[str, Any]:
    key, artifacts = f"{plan.name}-{name}", plan.prefix + ARTIFACTS
    reports = {"junit": f"{artifacts}/junit.xml", "codequality": f"{artifacts}/{code_quality.FILE}"}
    job: dict[str, Any] = {
        "rules": [rule for trigger in lane.on for rule in _rules(plan, name, trigger)],
        "variables": _old_variables(existing, key) | {"GIT_DEPTH": "0"},
        # Only a run before the merge is ever superseded. A push's is the only one that sees its commits.
        "interruptible": BEFORE_MERGE.issuperset(lane.on),
        "script": _script(plan.command(f"gate --lane {name}"), _closing_commands(plan, name, lane)),
        "artifacts": {"when": "always", "paths": [artifacts], "reports": reports},
    }
    caches = []
    if ON_A_CHANGE.intersection(lane.on):
        verdicts = {"paths": [plan.prefix + VERDICTS], "when": "always"}
        caches.append({"key": f"{plan.verdicts_key(name)}$CI_COMMIT_REF_SLUG", **verdicts})
    if plan.fetches_answers(name):
        caches.append(_answers_cache(plan, saves=plan.saves_answers(name)))
    return _with_users_parts(job | {"cache": caches}, existing, key)


def _top_up_job(plan: WorkflowPlan, key: str, existing: ExistingWorkflow | None) -> dict[str, Any]:
    """Make the job that tops up main's answers after a merge. It is skipped if a lane fails on the same push."""
    model = f"{plan.name}-{plan.lane_like_top_up}"
    job: dict[str, Any] = {
        "rules": _rules(plan, "", "push"),
        # The agent must get the same variables as in the gate, so one that is added there comes here too.
        "variables": _old_variables(existing, model) | _old_variables(existing, key) | {"GIT_DEPTH": "0"},
        "resource_group": f"{plan.name}-top-up",
        "allow_failure": True,  # it is no check, and must not stop a later stage
        "script": _script(plan.command("ci top-up"), [f"echo '[]' > {_NO_CAUSES}", plan.command("ci push")]),
        "artifacts": {"when": "always", "reports": {"codequality": _NO_CAUSES}},
        "cache": [_answers_cache(plan, saves=True)],
    }
    is_new = not _old_job(existing, key)
    job = _with_users_parts(job, existing, model if is_new else key)
    dropped = ["interruptible"] if is_new else []
    if plan.push_lanes:  # the last stage waits for every lane, unless the job names what it needs
        job = {part: value for part, value in job.items() if part != "stage"} | {"stage": ".post"}
        dropped.append("needs")
    elif _old_job(existing, key).get("stage") == ".post":  # a pipeline that has only this stage does not run
        dropped.append("stage")
    return {part: value for part, value in job.items() if part not in dropped}


def _answers_cache(plan: WorkflowPlan, *, saves: bool) -> dict[str, Any]:
    """With no `unprotect`, GitLab keeps the protected branch's cache from the pipelines of those who cannot merge."""
    policy = {"policy": "pull-push", "when": "always"} if saves else {"policy": "pull"}
    return {"key": f"{plan.name}-answers", "paths": [plan.answers], **policy}


def _old_job(existing: ExistingWorkflow | None, key: str) -> dict[str, Any]:
    return as_mapping(as_mapping(existing.data).get(key)) if existing else {}


def _old_variables(existing: ExistingWorkflow | None, key: str) -> dict[str, Any]:
    return as_mapping(_old_job(existing, key).get("variables"))


def _with_users_parts(job: dict[str, Any], existing: ExistingWorkflow | None, key: str) -> dict[str, Any]:
    """Add the settings and the script lines that the user has put in the job `key`."""
    old = _old_job(existing, key)
    job["cache"] = [*job["cache"], *_users_caches(old.get("cache"))]
    if not job["cache"]:
        del job["cache"]
    if not existing:
        return job
    for part in ("script", "after_script"):
        if part in old:
            job[part] = _among_users_lines(job.get(part, []), existing, key, part)
    job = {part: existing.keep(key, part) for part in old if part not in (*job, *_DROPPED_JOB_KEYS)} | job
    # An empty one that the user wrote switches the default off, and stays.
    return {part: value for part, value in job.items() if value != [] or old.get(part) == []}


def _users_caches(caches: Any) -> list[Any]:
    def is_ours(cache: Any) -> bool:
        return any(str(path).endswith((VERDICTS, ANSWERS)) for path in as_list(as_mapping(cache).get("paths")))

    listed = caches if isinstance(caches, list) else [caches]
    return [cache for cache in listed if isinstance(cache, dict) and not is_ours(cache)]


def _rules(plan: WorkflowPlan, name: str, trigger: Trigger) -> list[dict[str, Any]]:
    tags = glob_regex(plan.release_tags).replace("/", r"\/")
    source, lane_is_chosen = f'$CI_PIPELINE_SOURCE == "{PIPELINE_SOURCES[trigger]}"', f'$PROCTOR_LANE == "{name}"'
    conditions = {
        "pull_request": '$CI_MERGE_REQUEST_EVENT_TYPE != "merge_train"',
        "merge_group": '$CI_MERGE_REQUEST_EVENT_TYPE == "merge_train"',
        "push": "$CI_COMMIT_BRANCH == " + (f'"{plan.branch}"' if plan.names_its_branch else "$CI_DEFAULT_BRANCH"),
        "release": f"$CI_COMMIT_TAG =~ /^{tags}$/",
        "schedule": f'($CI_PIPELINE_SCHEDULE_DESCRIPTION == "{schedule_description(name)}" || {lane_is_chosen})',
        "manual": lane_is_chosen,
    }
    rules: list[dict[str, Any]] = [{"if": f"{source} && {conditions[trigger]}"}]
    if trigger == "pull_request" and not BEFORE_MERGE.issuperset(plan.lanes[name].on):
        rules[0]["interruptible"] = True
    if trigger == "manual":  # where nobody may set a variable, the job waits for a click
        rules.append({"if": source, "when": "manual", "allow_failure": True})
    return rules


def _script(command: str, closing: list[str]) -> list[str]:
    """Run `closing` whatever the first command's result, and then end with that.

    `after_script` will not do: its shell lacks what the set-up activated, and a refused push there fails nothing.
    """
    return [f"{command} || {_CODE}=$?", *closing, f'test "${{{_CODE}:-0}}" = 0 || exit ${_CODE}']


def _closing_commands(plan: WorkflowPlan, name: str, lane: Lane) -> list[str]:
    commands = [f'test "${{{_CODE}:-0}}" != 1 || timeout {WHY_MINUTES * 60} {plan.why_command()} || true']
    if posts_a_report(lane):
        commands.append(plan.command(f"ci comment --lane {name}"))
    commands.append(plan.command(f"ci artifacts --lane {name}"))
    if has_board(lane):
        commands.append(plan.board_command())
    if lane.record:  # last, since its failure ends the script
        commands.append(plan.command("ci push"))
    return commands


def _among_users_lines(commands: list[str], existing: ExistingWorkflow, job: str, part: str) -> list[Any]:
    """Put `commands` where Proctor's first command stood in a job's old script, or else at its end."""
    old = existing.data[job][part]
    before: list[Any] = []
    after: list[Any] = []
    section = before
    for number, line in enumerate(as_list(old)):
        if _PROCTOR_COMMAND.search(str(line)):
            section = after
        else:
            section.append(existing.keep(job, part, number) if isinstance(old, list) else line)
    return [*before, *commands, *after]
