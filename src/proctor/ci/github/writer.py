"""Writes the GitHub workflow, with one job for each lane. Whatever else an earlier version of it holds is kept."""

import re
import textwrap
from copy import copy
from typing import Any, NamedTuple

from proctor.ci.github.reader import is_checkout, steps_of
from proctor.ci.github.triggers import DEFAULT_TYPES, triggers_of
from proctor.ci.install import script
from proctor.ci.lanes.reuse import VERDICTS
from proctor.ci.workflows.editing import ExistingWorkflow, Verbatim, commented, sections_text
from proctor.ci.workflows.plan import ARTIFACTS, WHY_MINUTES, WorkflowPlan, has_board, posts_a_report
from proctor.ci.workflows.simulation import as_list, as_mapping, cron_of
from proctor.errors import SetupError
from proctor.project.ci_settings import ON_A_CHANGE, Lane

_HEADER = """\
# Written by `proctor ci init` from the lanes in proctor.toml, and checked by `proctor lint`.
# Writing it again replaces the triggers, conditions and permissions, and the steps whose id starts with "proctor-".
# Your own steps, jobs, `env` and job settings are kept.

"""
_TOKEN = {"GITHUB_TOKEN": "${{ github.token }}"}
_SUMMARY_LATER = {"PROCTOR_SUMMARY": "later"}
_TOP_UP = "proctor-top-up"
_REPLACED_WORKFLOW_KEYS = ("on", "permissions", "jobs")
_REPLACED_JOB_KEYS = ("if", "permissions", "concurrency", "steps", "continue-on-error")
_REPLACED_PERMISSIONS = ("contents", "pull-requests", "issues")
_PROCTOR_COMMAND = re.compile(r"[\w ./-]*proctor (?:(gate|why|board)|ci ([\w-]+))\b[^\n]*\n?")
_OWN_GROUP = re.compile(
    r"proctor[\w-]*\$\{\{ (github\.event\.action != 'labeled' && )?"
    r"github\.event\.pull_request\.number \|\| github\.run_id \}\}"
)
_ORIGIN_HOST = re.compile(r"(\w+://)?([^@/]+@)?(?P<host>([\w-]+\.)+[A-Za-z]{2,})[:/]")
_OTHER_HOSTS = re.compile(r"github\.com|\.ghe\.com|gitlab|bitbucket")

_StepsById = dict[str, dict[str, Any]]
"""Proctor's own steps, each by its id without the leading "proctor-"."""


def workflow_text(plan: WorkflowPlan, existing: ExistingWorkflow | None) -> str:
    """Write the whole file."""
    data = as_mapping(existing.data) if existing else {}
    old_jobs = as_mapping(data.get("jobs"))
    old_lanes = {job: _lane_of(content) for job, content in old_jobs.items() if job != _TOP_UP}
    lane_jobs = _lane_jobs(plan, existing, old_lanes)
    jobs: dict[str, Any] = {job.id: _job(plan, name, plan.lanes[name], job.old) for name, job in lane_jobs.items()}
    if plan.reusing_lanes:
        old_top_up = _OldJob(existing, _TOP_UP) if _TOP_UP in old_jobs else None
        jobs[_TOP_UP] = _top_up_job(
            plan, lane_jobs, old_top_up, {job for job, lane in old_lanes.items() if lane is not None}
        )
    workflow: dict[str, Any] = {
        "name": data.get("name", f"Proctor {plan.prefix.rstrip('/')}".strip()),
        "on": _triggers(plan),
        "permissions": {"contents": "read"},
    }
    if existing:
        users_jobs = [job for job, lane in old_lanes.items() if lane is None and job not in jobs]
        jobs |= {job: existing.keep("jobs", job) for job in users_jobs}
        if users_jobs:  # they may need triggers that no lane has
            workflow["on"] = _among_users_triggers(plan, workflow["on"], triggers_of(existing.document))
        workflow |= {key: existing.keep(key) for key in data if key not in ("name", *_REPLACED_WORKFLOW_KEYS)}
    workflow["jobs"] = Verbatim("jobs:\n" + textwrap.indent(sections_text(jobs), "  ").rstrip())
    return _HEADER + sections_text(workflow)


def _triggers(plan: WorkflowPlan) -> dict[str, Any]:
    used = {trigger for lane in plan.lanes.values() for trigger in lane.on}
    on: dict[str, Any] = {}
    if "pull_request" in used:
        on["pull_request"] = {"types": [*DEFAULT_TYPES, "labeled"]}  # a label can start a lane, or override one
    if "merge_group" in used:
        on["merge_group"] = None
    if "push" in used or plan.reusing_lanes:
        on["push"] = {"branches": [plan.branch]}
    if "release" in used:
        on.setdefault("push", {})["tags"] = [plan.release_tags]
    if "schedule" in used:
        on["schedule"] = [{"cron": cron} for cron in dict.fromkeys(map(cron_of, plan.lanes.values())) if cron]
    if plan.manual_lanes:
        choice = {"description": "The lane to run", "type": "choice", "options": plan.manual_lanes}
        on["workflow_dispatch"] = {"inputs": {"lane": choice}} if len(plan.manual_lanes) > 1 else None
    return on


def _among_users_triggers(plan: WorkflowPlan, ours: dict[str, Any], old: dict[str, Any]) -> dict[str, Any]:
    on = {key: old[key] for key in old if key != "pull_request_target"} | ours
    if "push" in old and not plan.push_lanes and plan.reusing_lanes:
        # The top-up needs pushes to the main branch, and must not take any other from the user's jobs.
        filters = as_mapping(old["push"])
        has_only_tags = {key.partition("-")[0] for key in filters} & {"tags", "branches"} == {"tags"}
        if "branches" in filters or has_only_tags:
            filters = filters | {"branches": list(dict.fromkeys([*as_list(filters.get("branches")), plan.branch]))}
        has_tags = "tags" in ours["push"] and any(key.startswith(("tags", "branches")) for key in filters)
        if has_tags and "tags-ignore" not in filters:
            filters = filters | {"tags": list(dict.fromkeys([*as_list(filters.get("tags")), plan.release_tags]))}
        on["push"] = filters or None
    return on


class _OldJob:
    """What is worth keeping of a job in the existing file. Without one, it is empty."""

    def __init__(self, existing: ExistingWorkflow | None, job: str | None) -> None:
        self.proctor_steps: _StepsById = {}
        # The user's own steps, by where they stand.
        self.before_checkout: list[Any] = []
        self.before_gate: list[Any] = []
        self.after_gate: list[Any] = []
        self.settings: dict[str, Any] = {}
        self.permissions: dict[str, Any] = {}
        self.needs: list[Any] = []
        self.has_container = False
        self.concurrency: Any = None
        """Only a setting that the user wrote."""
        if existing is None or job is None:
            return

        data = as_mapping(existing.data["jobs"][job])
        self.settings = {key: existing.keep("jobs", job, key) for key in data if key not in _REPLACED_JOB_KEYS}
        self.needs = as_list(data.get("needs"))
        self.has_container = "container" in data
        if "concurrency" in data and not _OWN_GROUP.fullmatch(str(as_mapping(data["concurrency"]).get("group"))):
            self.concurrency = existing.keep("jobs", job, "concurrency")
        permissions = as_mapping(data.get("permissions"))
        self.permissions = {key: permissions[key] for key in permissions if key not in _REPLACED_PERMISSIONS}
        if not isinstance(data.get("steps", []), list):
            raise SetupError(existing.document.problem(("jobs", job, "steps"), "steps is not a list.", "Make it one."))

        steps = steps_of(data)
        section = self.before_checkout if any(map(is_checkout, steps)) else self.before_gate
        for number, step in enumerate(steps):
            step_id = _proctor_step_id(step)
            if not step_id:
                section.append(existing.keep("jobs", job, "steps", number))
                continue
            self.proctor_steps[step_id] = step
            if step_id == "checkout":
                section = self.before_gate
            elif step_id in ("gate", "top-up"):
                section = self.after_gate

    def as_a_model(self) -> "_OldJob":
        """Leave out what belongs to this job alone, for another that copies its set-up."""
        other = copy(self)
        other.after_gate, other.concurrency = [], None
        other.settings = {key: value for key, value in self.settings.items() if key != "name"}
        return other

    def renew(self, steps: _StepsById) -> list[dict[str, Any]]:
        """Finish Proctor's steps with what the user had set in the old ones."""
        return [_renewed(step_id, step, self.proctor_steps.get(step_id, {})) for step_id, step in steps.items()]


class _LaneJob(NamedTuple):
    id: str
    old: _OldJob


def _lane_jobs(
    plan: WorkflowPlan, existing: ExistingWorkflow | None, old_lanes: dict[str, str | None]
) -> dict[str, _LaneJob]:
    """Find each lane's job. `old_lanes` has the lane that each existing job ran, or None for one of the user's."""
    jobs: dict[str, _LaneJob] = {}
    for name in plan.lanes:
        # A job keeps its name, since branch protection knows the check by it.
        job = name if name in old_lanes else next((job for job in old_lanes if old_lanes[job] == name), None)
        if job:
            old = _OldJob(existing, job)
        else:  # a new lane copies the set-up of another
            old = _OldJob(existing, next((job for job in old_lanes if old_lanes[job] is not None), None)).as_a_model()
        jobs[name] = _LaneJob(job or name, old)
    return jobs


def _job(plan: WorkflowPlan, name: str, lane: Lane, old: _OldJob) -> dict[str, Any]:
    job: dict[str, Any] = {"name": plan.check_name(name)} if plan.prefix else {}
    job |= {
        "if": _condition(plan, name, lane, has_needs="needs" in old.settings),
        "runs-on": "ubuntu-latest",
        "timeout-minutes": 120,
        **old.settings,
        "permissions": _permissions(lane) | old.permissions,
    }
    if "pull_request" in lane.on:
        job["concurrency"] = old.concurrency or _concurrency(plan, name)
    main, closing = _gate_steps(plan, name, lane), _closing_steps(plan, name, lane, old)
    return job | {"steps": _steps(plan, old, main, closing, is_scheduled="schedule" in lane.on)}


def _concurrency(plan: WorkflowPlan, name: str) -> dict[str, str]:
    """Only a push to a pull request supersedes a run, since a cancelled check on its last commit blocks the merge.

    A label's run gets a group of its own. Several may start at once, and GitHub cancels all but one of those that wait.
    """
    subject = "github.event.action != 'labeled' && github.event.pull_request.number || github.run_id"
    return {
        "group": f"{plan.name}-{name}-" + "${{ " + subject + " }}",
        "cancel-in-progress": "${{ github.event.action == 'synchronize' }}",
    }


def _top_up_job(
    plan: WorkflowPlan, lane_jobs: dict[str, _LaneJob], old: _OldJob | None, old_lane_jobs: set[str]
) -> dict[str, Any]:
    """Make the job that tops up main's answers after a merge. It is skipped if a lane fails on the same push."""
    model = lane_jobs[plan.lane_like_top_up].old
    old = old or model.as_a_model()
    variables = _agents_variables(plan, model)
    top_up = {"name": "Top up", **({"env": variables} if variables else {}), "run": plan.command("ci top-up")}
    job: dict[str, Any] = {"name": plan.check_name("top-up")}
    users_needs = [needed for needed in old.needs if needed not in old_lane_jobs]
    if needs := [*users_needs, *(lane_jobs[name].id for name in plan.push_lanes)]:
        job["needs"] = needs
    job |= {
        "if": f"github.event_name == 'push' && {_is_main(plan)} && !github.event.repository.fork",
        "runs-on": "ubuntu-latest",
        "timeout-minutes": 120,
        **{key: value for key, value in old.settings.items() if key != "needs"},
        "permissions": {"contents": "write"} | old.permissions,
        # Each top-up builds on the last. Of those that wait, GitHub runs only the newest, which is all that is needed.
        "concurrency": {"group": f"{plan.name}-top-up", "cancel-in-progress": False},
    }
    closing = {"save-answers": _save_answers(plan), "push": _even_after_a_failure("Push the record", _push(plan))}
    return job | {"steps": _steps(plan, old, {"answers": _fetch_answers(plan), "top-up": top_up}, closing)}


def _steps(
    plan: WorkflowPlan, old: _OldJob, main: _StepsById, closing: _StepsById, *, is_scheduled: bool = False
) -> list[Any]:
    set_up = old.before_gate
    if not set_up and not old.proctor_steps:
        set_up = _set_up_steps(plan.install)
    inputs: dict[str, Any] = {"fetch-depth": 0, "persist-credentials": False}
    if not old.proctor_steps:
        inputs |= {"submodules": "recursive"} if plan.tree.has_submodules else {}
        inputs |= {"lfs": True} if plan.tree.uses_lfs else {}
    if is_scheduled and plan.names_its_branch:  # GitHub starts a schedule on the default branch, which may be another
        inputs["ref"] = "${{ " + f"github.event_name == 'schedule' && '{plan.branch}' || github.sha" + " }}"
    checkout: _StepsById = {"checkout": {"uses": "actions/checkout@v7", "with": inputs}}
    if old.has_container:  # another user owns the files there, and the checkout trusts them only for its own commands
        trust = 'git config --global --add safe.directory "$GITHUB_WORKSPACE"'
        checkout["trust"] = {"name": "Let git read the checkout", "run": trust}
    return [
        *old.before_checkout,
        *old.renew(checkout),
        *set_up,
        *old.renew(main),
        *old.after_gate,
        *old.renew(closing),
    ]


def _set_up_steps(install: script.InstallScript) -> list[Any]:
    steps: list[Any] = [{"uses": "actions/setup-python@v7", "with": {"python-version": install.python.version}}]
    if install.node:
        file = install.node.version_file
        version = {"node-version-file": str(file)} if file else {"node-version": "lts/*"}
        steps.append({"uses": "actions/setup-node@v7", "with": version})
    lines = install.lines()
    if install.python.environment:  # each step has a shell of its own
        lines.append('echo "$VIRTUAL_ENV/bin" >> "$GITHUB_PATH"')
    return [*steps, commented(script.NOTE, {"name": "Install", "run": "\n".join([*lines, ""])})]


def _is_main(plan: WorkflowPlan) -> str:
    return f"github.ref == 'refs/heads/{plan.branch}'"


def _condition(plan: WorkflowPlan, name: str, lane: Lane, *, has_needs: bool) -> str:
    """Write the `if` that runs a lane's job on its own triggers alone."""
    when = {
        "pull_request": "'pull_request'",
        "merge_group": "'merge_group'",
        "push": f"'push' && {_is_main(plan)}",
        "release": "'push' && github.ref_type == 'tag'",
        "schedule": f"'schedule' && github.event.schedule == '{cron_of(lane)}' && !github.event.repository.fork",
        "manual": "'workflow_dispatch'" + (f" && inputs.lane == '{name}'" if len(plan.manual_lanes) > 1 else ""),
    }
    parts = [f"github.event_name == {when[trigger]}" for trigger in lane.on]
    condition = " || ".join(f"({part})" if "&&" in part and len(parts) > 1 else part for part in parts)
    # Without this, a failure of the needed job would skip the gate, and so pass it.
    return f"({condition}) && !cancelled()" if has_needs else condition


def _permissions(lane: Lane) -> dict[str, str]:
    permissions = {"contents": "write" if lane.record else "read"}
    if "pull_request" in lane.on:
        permissions["pull-requests"] = "write"
    if "schedule" in lane.on:
        permissions["issues"] = "write"
    return permissions


def _verdict_cache(plan: WorkflowPlan, name: str) -> dict[str, str]:
    key = plan.verdicts_key(name) + "${{ github.run_id }}-${{ github.run_attempt }}"
    return {"path": plan.prefix + VERDICTS, "key": key}


def _fetch_answers(plan: WorkflowPlan) -> dict[str, Any]:
    """A job may read the main branch's caches. What a pull request saves, no other branch can read."""
    prefix = f"{plan.name}-answers-"
    inputs = {"path": plan.answers, "key": prefix + "${{ github.run_id }}", "restore-keys": prefix}
    return {"name": "Fetch main's answers", "uses": "actions/cache/restore@v6", "with": inputs}


def _save_answers(plan: WorkflowPlan) -> dict[str, Any]:
    """Where others could read the answers, Proctor writes none. The same files keep their key, and are stored once."""
    files = "hashFiles('{}/**')".format(plan.answers.replace("'", "''"))
    on_main = f"({_is_main(plan)} || github.event_name == 'schedule')" if plan.names_its_branch else _is_main(plan)
    return {
        "name": "Keep main's answers",
        "if": "${{ " + f"!cancelled() && {on_main} && {files} != ''" + " }}",
        "uses": "actions/cache/save@v6",
        "with": {"path": plan.answers, "key": f"{plan.name}-answers-" + "${{ " + files + " }}"},
    }


def _keys(plan: WorkflowPlan) -> dict[str, str]:
    return {name: "${{ secrets." + secret + " }}" for name, secret in plan.secrets.items()}


def _agents_variables(plan: WorkflowPlan, old: _OldJob) -> dict[str, Any]:
    """The agent must get the same variables wherever it runs, so one that is added to the gate goes to all."""
    of_the_gate = as_mapping(old.proctor_steps.get("gate", {}).get("env"))
    return _keys(plan) | {name: value for name, value in of_the_gate.items() if name not in _SUMMARY_LATER}


def _push(plan: WorkflowPlan) -> dict[str, Any]:
    return {"env": _TOKEN, "run": plan.command("ci push")}


def _even_after_a_failure(title: str, step: dict[str, Any]) -> dict[str, Any]:
    return {"name": title, "if": "${{ !cancelled() }}", **step}


def _gate_steps(plan: WorkflowPlan, name: str, lane: Lane) -> _StepsById:
    steps: _StepsById = {}
    if ON_A_CHANGE.intersection(lane.on):
        inputs = _verdict_cache(plan, name) | {"restore-keys": plan.verdicts_key(name)}
        steps["restore"] = {"name": "Fetch earlier verdicts", "uses": "actions/cache/restore@v6", "with": inputs}
    if plan.fetches_answers(name):
        steps["answers"] = _fetch_answers(plan)
    steps["gate"] = {"name": "Gate", "env": _keys(plan) | _SUMMARY_LATER, "run": plan.command(f"gate --lane {name}")}
    return steps


def _why_step(plan: WorkflowPlan, old: _OldJob) -> dict[str, Any]:
    """The job has failed by now. Nothing that this step does can alter that, or keep the report from being posted."""
    variables = _agents_variables(plan, old)
    return {
        "name": "Find the cause",
        "if": "${{ !cancelled() && steps.proctor-gate.outputs.exit-code == '1' }}",
        "continue-on-error": True,
        "timeout-minutes": WHY_MINUTES,
        **({"env": variables} if variables else {}),
        "run": f"{plan.why_command()} || true",
    }


def _closing_steps(plan: WorkflowPlan, name: str, lane: Lane, old: _OldJob) -> _StepsById:
    """Make the steps that follow the gate. They run when it fails too."""
    steps: _StepsById = {}

    def add(step_id: str, title: str, step: dict[str, Any]) -> None:
        steps[step_id] = _even_after_a_failure(title, step)

    if plan.saves_answers(name):
        steps["save-answers"] = _save_answers(plan)
    if lane.record:
        add("push", "Push the record", _push(plan))
    steps["why"] = _why_step(plan, old)
    add("summary", "Write the summary", {"run": plan.command(f"ci summary --lane {name}")})
    if ON_A_CHANGE.intersection(lane.on):
        add("save", "Keep the verdict", {"uses": "actions/cache/save@v6", "with": _verdict_cache(plan, name)})
    if posts_a_report(lane):
        add("comment", "Post the report", {"env": _TOKEN, "run": plan.command(f"ci comment --lane {name}")})
    add("artifacts", "Gather the failing trials", {"run": plan.command(f"ci artifacts --lane {name}")})
    if has_board(lane):
        add("board", "Write the scoreboard", {"run": plan.board_command()})
    artifact = {
        "name": f"{plan.name}-{name}-" + "${{ github.run_attempt }}",
        "path": plan.prefix + ARTIFACTS,
        "include-hidden-files": True,
    }
    # A full store, or a server that lacks this version, is no verdict on the change.
    upload = f"actions/upload-artifact@{'v3.2.2' if is_enterprise_server(plan) else 'v7'}"
    add("upload", "Keep the artifacts", {"continue-on-error": True, "uses": upload, "with": artifact})
    return steps


def is_enterprise_server(plan: WorkflowPlan) -> bool:
    """Guess from the origin's host whether this is GitHub Enterprise Server, which has only the old artifact store.

    GitHub's own service refuses a job that names the old version, so a host that may be an SSH alias does not count.
    """
    repository = plan.project.repository
    found = _ORIGIN_HOST.match(repository.origin_url()) if repository else None
    return bool(found and not _OTHER_HOSTS.search(found["host"]))


def _renewed(step_id: str, new: dict[str, Any], old: dict[str, Any]) -> dict[str, Any]:
    """Give one of Proctor's steps its id, and the user's pinned version, inputs, variables and timeout."""
    step = {"name": new["name"]} if "name" in new else {}
    step |= {"id": f"proctor-{step_id}", **new}
    if "uses" in step:
        if str(old.get("uses")).partition("@")[0] == step["uses"].partition("@")[0]:
            step["uses"] = old["uses"]
        old_inputs = {key: value for key, value in as_mapping(old.get("with")).items() if key != "ref"}
        step["with"] = old_inputs | step["with"]
    if old.get("env"):
        step["env"] = step.get("env", {}) | as_mapping(old["env"])
    if "timeout-minutes" in old:
        step["timeout-minutes"] = old["timeout-minutes"]
    return step


def _proctor_step_id(step: dict[str, Any]) -> str | None:
    """Recognise one of Proctor's steps, by its id or, in a file that was written by hand, by what it does."""
    if str(step.get("id")).startswith("proctor-"):
        return str(step["id"]).removeprefix("proctor-")
    if found := _PROCTOR_COMMAND.fullmatch(str(step.get("run"))):
        return found[1] or found[2]
    return "checkout" if is_checkout(step) else None


def _lane_of(job: Any) -> str | None:
    """Return the lane that a job ran: "" if its command no longer says, and None if it has no gate."""
    for step in steps_of(job):
        if _proctor_step_id(step) == "gate":
            found = re.search(r"--lane[ =]([\w-]+)", str(step.get("run")))
            return found[1] if found else ""
    return None
