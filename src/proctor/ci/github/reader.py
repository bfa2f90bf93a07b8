"""Reads GitHub workflows, and simulates what their jobs and steps would do on an event."""

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from proctor.ci.github import WORKFLOWS
from proctor.ci.github.triggers import expression_context, trigger_problems, triggers_of
from proctor.ci.workflows.conditions import UNKNOWN, evaluate, holds
from proctor.ci.workflows.shell import (
    ADVISORY_FIX,
    Flaw,
    ShellCommand,
    ShellOptions,
    changed_variable,
    find_invocations,
    opaque_script,
    replaces_change_or_base,
    split_commands,
)
from proctor.ci.workflows.simulation import (
    REWRITE_FIX,
    CallProblem,
    OpaqueStep,
    Position,
    SimulatedEvent,
    Simulation,
    WorkflowFiles,
    as_list,
    as_mapping,
    expand_variables,
    read_call,
    undecided_condition,
    would_run,
)
from proctor.errors import Problem, SetupError
from proctor.files.documents import Document, KeyPath, YamlDocument
from proctor.files.io import read_bytes, read_text
from proctor.project.project import Project

_SHELL_COMMANDS = {"": "bash -e", "bash": "bash -eo pipefail", "sh": "sh -e"}
"""What GitHub runs for a step's `shell`."""
_KNOWN_SHELLS = ("bash", "sh", "pwsh", "powershell", "cmd")
_REPOSITORY_TEST = re.compile(r"github\.repository(?:_owner)?\s*==\s*'([^']+)'")
_PULL_REQUEST_REF = re.compile(
    r"head\.(sha|ref)|head_(ref|sha)|refs/pull/|merge_commit_sha|gh pr checkout|pull/\S+/(head|merge)"
)
_MAX_REUSE_DEPTH = 4


class GithubWorkflows(WorkflowFiles):
    def __init__(self, root: Path, files: list[str], project: Project) -> None:
        self._root = root
        self._branch = project.main_branch
        self._remotes = project.repository.remote_urls().lower() if project.repository else ""
        self._documents: dict[str, Document] = {}
        self._relevant: dict[str, Document] = {}
        """Those that name Proctor or another workflow. The rest matter only when a lane is found nowhere else."""
        self.unreadable = []
        for file in files:
            try:
                text = read_text(root / file, file)
                self._documents[file] = YamlDocument(file, text)
            except SetupError as error:
                if "proctor" in file or b"proctor" in read_bytes(root / file):
                    self.unreadable += error.problems
                continue
            if "proctor" in text or f"./{WORKFLOWS}" in text:
                self._relevant[file] = self._documents[file]

    def simulate(self, event: SimulatedEvent, *, every_file: bool) -> Simulation:
        documents = self._documents if every_file else self._relevant
        simulator = _GithubSimulator(self._root, documents, event, self._remotes)
        for document in documents.values():
            if list(triggers_of(document)) != ["workflow_call"]:
                context = expression_context(document, event, self._branch)
                simulator.run_workflow(document, context, list(trigger_problems(document, event, self._branch)))
        return simulator.simulation

    def side_effects(self) -> Iterator[Problem]:
        for document in self._documents.values():
            if "pull_request_target" not in triggers_of(document):
                continue
            steps = [step for job in _jobs_of(document).values() for step in steps_of(job)]
            message = "Under pull_request_target, a pull request's code would run with this repository's secrets."
            if any(map(_runs_evals, steps)):
                fix = "Use pull_request. The gate then tells a maintainer how to evaluate a fork's change."
                yield document.problem(("on", "pull_request_target"), message, fix)
            elif any(map(_fetches_the_change, steps)):  # it is not Proctor's, and may have guards of its own
                fix = "Make sure that a maintainer approves each run first."
                yield document.problem(("on", "pull_request_target"), message, fix, warning=True)

    def job_position(self, lane: str, files: Collection[str]) -> Position | None:
        for file, document in self._documents.items():
            if file in files:
                return Position.of(document, ("jobs", lane))
        return None


def is_checkout(step: Mapping[str, Any]) -> bool:
    """Tell whether a step checks out the workflow's own repository."""
    return str(step.get("uses")).startswith("actions/checkout@") and "repository" not in as_mapping(step.get("with"))


def steps_of(job: Any) -> list[dict[str, Any]]:
    return [as_mapping(step) for step in as_list(as_mapping(job).get("steps"))]


def _jobs_of(document: Document) -> dict[str, dict[str, Any]]:
    return {name: as_mapping(job) for name, job in as_mapping(as_mapping(document.data).get("jobs")).items()}


def _runs_evals(step: Mapping[str, Any]) -> bool:
    """Evals always run the pull request's code."""
    return bool(re.search(r"\bproctor\b.* (gate|run|lint|sweep|why)\b", str(step.get("run", ""))))


def _fetches_the_change(step: Mapping[str, Any]) -> bool:
    fetched = [line for line in str(step.get("run", "")).split("\n") if re.search(r"\b(git|gh) ", line)]
    if "checkout" in str(step.get("uses")):
        fetched.append(str(as_mapping(step.get("with")).get("ref", "")))
    return any(map(_PULL_REQUEST_REF.search, fetched))


class _WorkflowPart(NamedTuple):
    """A workflow, a job or a step, as the simulation reaches it."""

    document: Document
    path: KeyPath
    data: dict[str, Any]
    context: dict[str, Any]
    """The values of the names in its expressions."""


class _GithubSimulator:
    """Walks workflows, jobs and steps. Each level hands its problems down to every call of Proctor inside it.

    `remotes` is the lower-case text of git's remotes, in which this repository's own name is looked for.
    """

    def __init__(self, root: Path, documents: dict[str, Document], event: SimulatedEvent, remotes: str) -> None:
        self.root = root
        self.documents = documents
        self.event = event
        self.remotes = remotes
        self.simulation = Simulation()

    def run_workflow(
        self, document: Document, context: dict[str, Any], inherited: list[CallProblem], depth: int = 0
    ) -> None:
        workflow = _WorkflowPart(document, (), as_mapping(document.data), context)
        inherited = [*inherited, *_changed_variables(workflow), *_cancelling(workflow)]
        for name, data in _jobs_of(document).items():
            job = _WorkflowPart(document, ("jobs", name), data, context)
            problems = [*inherited, *self._setting_problems(job), *self._needs_problems(job), *_cancelling(job)]
            called = self.documents.get(str(data.get("uses")).removeprefix("./"))
            if called and depth < _MAX_REUSE_DEPTH:
                self.run_workflow(called, context | _inputs_for(called, job), problems, depth + 1)
            elif "uses" in data and would_run(problems):
                self._add_opaque(f"the reusable workflow {data['uses']}", Position.of(document, (*job.path, "uses")))
            for leg in _matrix_legs(data):
                self._run_job(job._replace(context=context | leg), problems)

    def _run_job(self, job: _WorkflowPart, inherited: list[CallProblem]) -> None:
        workflow, checkout = as_mapping(job.document.data), _JobDisk(job, self.event)
        defaults = _run_defaults(workflow) | _run_defaults(job.data)
        if "windows" in str(_interpolate(job.data.get("runs-on"), job.context)):
            defaults.setdefault("shell", "pwsh")
        for number, data in enumerate(steps_of(job.data)):
            env = as_mapping(workflow.get("env")) | as_mapping(job.data.get("env")) | as_mapping(data.get("env"))
            variables = {"GITHUB_WORKSPACE": "."} | {key: _interpolate(env[key], job.context) for key in env}
            known = {f"env.{key}": value for key, value in variables.items() if "$" not in str(value)}
            step = _WorkflowPart(job.document, (*job.path, "steps", number), defaults | data, job.context | known)
            problems = [*inherited, *self._setting_problems(step)]

            action = str(data.get("uses"))
            if (action.startswith("./") or "proctor" in action.lower()) and would_run(problems):
                self._add_opaque(f"the action {action}", Position.of(step.document, (*step.path, "uses")))
            script = str(_interpolate(data.get("run", ""), step.context))
            commands = split_commands(expand_variables(script, variables))
            self._run_script(job, step, commands, checkout, problems)
            checkout.follow(step, commands)

    def _run_script(
        self,
        job: _WorkflowPart,
        step: _WorkflowPart,
        commands: list[ShellCommand],
        checkout: "_JobDisk",
        problems: list[CallProblem],
    ) -> None:
        for command in commands:
            script = opaque_script(command)
            if script and would_run(problems):
                self._add_opaque(f"`{script}`", _script_position(step, command.line))

        shell = str(step.data.get("shell", ""))
        shell_words = _SHELL_COMMANDS.get(shell, shell).split() or [""]
        working_directory = step.data.get("working-directory", "")
        for invocation in find_invocations(commands, ShellOptions().updated(shell_words)):
            if Path(shell_words[0]).name not in _KNOWN_SHELLS or "-n" in shell_words:
                invocation.flaw = Flaw(f"lint cannot follow the shell `{shell}`", "Use `shell: bash`.")
            if not working_directory:
                invocation.folder = checkout.folder_in_repository(invocation.folder)
            call = read_call(
                invocation,
                self.event,
                root=self.root,
                folder=checkout.folder_in_repository(str(_interpolate(working_directory, step.context))),
                position=_script_position(step, invocation.line),
                job=str(job.path[-1]),
                needs=list(map(str, as_list(job.data.get("needs")))),
            )
            call.problems += problems
            if call.command == "gate":
                call.problems += checkout.problems()
            self.simulation.calls.append(call)

    def _add_opaque(self, description: str, position: Position) -> None:
        self.simulation.opaque_steps.append(OpaqueStep(description, position))

    def _setting_problems(self, part: _WorkflowPart) -> Iterator[CallProblem]:
        """Report what the `if`, `continue-on-error` and `env` of a job or a step do to every command in it."""
        yield from self._condition_problems(part)
        if holds(part.data.get("continue-on-error", False), part.context) is not False:
            path, message = (*part.path, "continue-on-error"), "continue-on-error swallows its result"
            yield CallProblem.at(part.document, path, message, ADVISORY_FIX, "result-lost")
        yield from _changed_variables(part)

    def _condition_problems(self, part: _WorkflowPart) -> Iterator[CallProblem]:
        condition, path = part.data.get("if", True), (*part.path, "if")
        if isinstance(condition, str):
            # A test for this repository's own name is the usual way to keep a job out of forks.
            condition = _REPOSITORY_TEST.sub(lambda test: "true" if self._is_own(test[1]) else test[0], condition)
        is_true = holds(condition, part.context)
        if is_true is None:
            yield undecided_condition(part.document, path, self.event)
        elif not is_true:
            message = f"this condition is never true on {part.context['github.event_name']}"
            yield CallProblem.at(part.document, path, message, REWRITE_FIX, "not-run")

    def _is_own(self, repository: str) -> bool:
        return repository.lower() in self.remotes

    def _needs_problems(self, job: _WorkflowPart) -> Iterator[CallProblem]:
        """Report how the jobs that this one needs, however indirectly, can make GitHub skip it."""
        waiting = as_list(job.data.get("needs"))
        if not waiting or re.search(r"always\(\)|!\s*cancelled\(\)", str(job.data.get("if"))):
            return
        if self.event.is_before_merge:
            message = "it is skipped when a job that it needs fails, and a skipped job counts as a success"
            fix = "Add `!cancelled()` to its `if`, or remove `needs`."
            yield CallProblem.at(job.document, (*job.path, "needs"), message, fix)
        unvisited = _jobs_of(job.document)
        while waiting:
            name = str(waiting.pop())
            if name in unvisited:
                needed = job._replace(path=("jobs", name), data=unvisited.pop(name))
                waiting += as_list(needed.data.get("needs"))
                yield from self._condition_problems(needed)


class _JobDisk:
    """Follows what a job's steps have put on the disk so far."""

    def __init__(self, job: _WorkflowPart, event: SimulatedEvent) -> None:
        self._event = event
        self._folder = ""
        self._replacements: list[CallProblem] = []
        self._missing_history: CallProblem | None = CallProblem.at(
            job.document, job.path, "its job checks nothing out", REWRITE_FIX
        )

    def problems(self) -> list[CallProblem]:
        """List why a gate that ran now would not have both the change and its base."""
        return [*self._replacements, self._missing_history] if self._missing_history else self._replacements

    def folder_in_repository(self, folder: str) -> str:
        """Turn a path from the job's workspace into one from the repository's root."""
        return str(Path(folder).relative_to(self._folder)) if Path(folder).is_relative_to(self._folder) else folder

    def follow(self, step: _WorkflowPart, commands: list[ShellCommand]) -> None:
        """Take account of a step that has run."""
        if is_checkout(step.data):
            self._follow_checkout_action(step)
        # After a `cd`, git is most likely at work on another repository.
        for command in takewhile(lambda one: one.words[0] not in ("cd", "pushd"), commands):
            if command.words[:2] in (["git", "fetch"], ["git", "clone"]):
                self._missing_history = None
            flaw = replaces_change_or_base(command)
            if flaw and self._event.is_before_merge:
                self._replacements.append(CallProblem.at(step.document, (*step.path, "run"), flaw.message, flaw.fix))

    def _follow_checkout_action(self, step: _WorkflowPart) -> None:
        inputs, path = as_mapping(step.data.get("with")), (*step.path, "with")
        self._folder = str(inputs.get("path", ""))
        self._missing_history = None
        if str(inputs.get("fetch-depth")) != "0":
            message, fix = "the checkout lacks the history in which the base is found", "Give it `fetch-depth: 0`."
            self._missing_history = CallProblem.at(step.document, (*path, "fetch-depth"), message, fix)
        ref = str(inputs.get("ref") or "github.sha")
        is_the_change = _PULL_REQUEST_REF.search(ref) or re.search(r"github\.(sha|ref)\b", ref)
        if self._event.is_before_merge and not is_the_change:
            message = f"the checkout is of {ref}, and not of the change"
            self._replacements.append(CallProblem.at(step.document, (*path, "ref"), message, "Remove `ref`."))


def _script_position(step: _WorkflowPart, line: int) -> Position:
    """Find a line of a step's script, counted from 0, in the workflow file."""
    first_line = step.document.line((*step.path, "run")) or 0
    if "\n" in str(step.data.get("run")):  # a block of text starts below its key
        first_line += 1
    return Position(step.document.file, first_line + line)


def _run_defaults(workflow_or_job: Mapping[str, Any]) -> dict[str, Any]:
    defaults = as_mapping(as_mapping(workflow_or_job.get("defaults")).get("run"))
    return {key: defaults[key] for key in ("shell", "working-directory") if key in defaults}


def _changed_variables(part: _WorkflowPart) -> Iterator[CallProblem]:
    for name in as_mapping(part.data.get("env")):
        if flaw := changed_variable(name):
            yield CallProblem.at(part.document, (*part.path, "env", name), flaw.message, flaw.fix)


def _cancelling(part: _WorkflowPart) -> Iterator[CallProblem]:
    """Warn if adding a label to a pull request cancels the run on the same commit."""
    types = as_list(as_mapping(triggers_of(part.document).get("pull_request")).get("types"))
    if part.context["github.event_name"] != "pull_request" or "labeled" not in types:
        return
    concurrency, context = as_mapping(part.data.get("concurrency")), part.context | {"github.event.action": "labeled"}
    tells_labels_apart = re.search(r"event\.(action|label)", str(concurrency.get("group")))
    if holds(concurrency.get("cancel-in-progress", False), context) and not tells_labels_apart:
        message = "adding a label cancels its run, and a cancelled check can block the merge"
        yield CallProblem(part.document.problem((*part.path, "concurrency"), message, REWRITE_FIX, warning=True))


def _inputs_for(called: Document, caller: _WorkflowPart) -> dict[str, Any]:
    """Return the `inputs` context of a reusable workflow."""
    declared = as_mapping(as_mapping(triggers_of(called).get("workflow_call")).get("inputs"))
    defaults = {key: as_mapping(about).get("default") for key, about in declared.items()}
    inputs = {}
    for key, written in (defaults | as_mapping(caller.data.get("with"))).items():
        value = _interpolate(written, caller.context)
        inputs[f"inputs.{key}"] = UNKNOWN if "$" in str(value) else value
    return inputs


def _matrix_legs(job: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the context of each leg of a matrix over lanes. Other matrices change nothing that matters here."""
    matrix = as_mapping(as_mapping(job.get("strategy")).get("matrix"))
    lanes = matrix.get("lane") if "exclude" not in matrix else None
    return [{"matrix.lane": lane} for lane in lanes] if isinstance(lanes, list) else [{}]


def _interpolate(text: Any, context: Mapping[str, Any]) -> Any:
    """Replace each ${{ }} in `text` by its value, or by a shell variable that stands for an unknown one."""

    def value(found: re.Match[str]) -> str:
        known = evaluate(found[1], context)
        if known is UNKNOWN:
            return "$" + re.sub(r"[^\w.]+", "_", found[1].strip())
        return str(known).lower() if isinstance(known, bool) else str(known or "")

    return re.sub(r"\$\{\{(.*?)\}\}", value, text, flags=re.DOTALL) if isinstance(text, str) else text
