"""Reads a GitLab pipeline, and simulates what its jobs would do on an event."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from proctor.ci.gitlab import PIPELINE, schedule_description
from proctor.ci.workflows.conditions import UNKNOWN, holds
from proctor.ci.workflows.editing import without_tags
from proctor.ci.workflows.shell import (
    ADVISORY_FIX,
    FlawKind,
    ShellOptions,
    changed_variable,
    find_invocations,
    opaque_script,
    split_commands,
)
from proctor.ci.workflows.simulation import (
    PATH_FILTER_FIX,
    REWRITE_FIX,
    TRUE_BASE,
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
from proctor.files.io import read_text
from proctor.text.wording import join

PIPELINE_SOURCES = {
    "pull_request": "merge_request_event",
    "merge_group": "merge_request_event",
    "push": "push",
    "schedule": "schedule",
    "manual": "web",
    "release": "push",
}
"""The value of CI_PIPELINE_SOURCE on each trigger."""

_NOT_JOBS = {"default", "include", "stages", "variables", "workflow", "image", "services", "cache", "spec"}
_NOT_JOBS |= {"before_script", "after_script"}
_MAX_EXTENDS_DEPTH = 11
DEFAULT_STAGE = "test"
_DEFAULT_STAGES = ["build", DEFAULT_STAGE, "deploy"]
_MERGE_REQUEST = SimulatedEvent("pull_request", "")
_A_BRANCH = "some-change"
_PROCTOR_COMMAND = re.compile(r"proctor (gate|ci top-up)\b")


class GitlabPipeline(WorkflowFiles):
    def __init__(self, root: Path, branch: str) -> None:
        self._root = root
        self._branch = branch
        self._documents: list[Document] = []
        self.unreadable = []
        if (root / PIPELINE).is_file():
            try:
                self._documents = read_pipeline(root)
            except SetupError as error:
                self.unreadable += error.problems

    def simulate(self, event: SimulatedEvent, *, every_file: bool) -> Simulation:
        return self._simulator(event).run()

    def side_effects(self) -> Iterator[Problem]:
        """Report the team's own jobs that no longer block a merge, now that there is a merge request pipeline."""
        jobs = self.jobs()
        if not any(job.is_proctors and job.on_merge_request for job in jobs):
            return
        theirs = [job for job in jobs if not job.is_proctors]
        lost = [job for job in theirs if job.blocks and job.on_branch and not job.on_merge_request]
        # A team that has merge request pipelines of its own chose what its rules leave out of them.
        is_our_doing = not any(job.on_merge_request for job in theirs)
        if lost := [job for job in lost if is_our_doing or not job.has_rules]:
            message = (
                "Only the merge request pipeline decides whether a change may merge, "
                f"and it has Proctor but not {join(job.name for job in lost)}."
            )
            yield lost[0].position.problem(
                message, joining_fix(lost), warning=not is_our_doing or self.has_unseen_parts
            )

    @property
    def has_unseen_parts(self) -> bool:
        return any(None in _includes(document) for document in self._documents)

    def has(self, key: str) -> bool:
        """Tell whether any file has a top-level key."""
        return any(key in as_mapping(document.data) for document in self._documents)

    def stages(self) -> list[str]:
        return self._simulator(_MERGE_REQUEST).stages()

    def runs_merge_requests(self) -> bool:
        """Tell whether the pipeline would run a job of Proctor's that asks for merge requests."""
        return self._simulator(_MERGE_REQUEST).starts_a_pipeline()

    def _simulator(self, event: SimulatedEvent) -> "_GitlabSimulator":
        return _GitlabSimulator(self._root, self._documents, event, self._branch)

    def jobs(self) -> "list[JobOutline]":
        """Describe each job by the pipelines that may have it."""
        events = (_MERGE_REQUEST, SimulatedEvent("push", ""), SimulatedEvent("schedule", ""))
        request, branch, schedule = map(self._simulator, events)
        branch.predefined |= {"CI_COMMIT_BRANCH": _A_BRANCH, "CI_COMMIT_REF_NAME": _A_BRANCH}
        branch.predefined["CI_COMMIT_REF_PROTECTED"] = "false"
        return [
            JobOutline(
                name=name,
                position=request.definitions[name][-1].position(),
                is_proctors=bool(_PROCTOR_COMMAND.search(request.script(job)[0])),
                has_rules="rules" in job or "only" in job,
                blocks=not ("allow_failure" in job and job["allow_failure"].value is True) and not _is_manual(job),
                on_merge_request=request.may_run(job),
                on_branch=branch.may_run(job),
                on_schedule=schedule.may_run(job) and not _is_manual(job),
            )
            for name, job in request.jobs().items()
        ]


class JobOutline(NamedTuple):
    name: str
    position: Position
    is_proctors: bool
    has_rules: bool
    """Of its own. Without any, `workflow: rules` decide where it runs."""
    blocks: bool
    on_merge_request: bool
    on_branch: bool
    """On a push to a branch other than the main one."""
    on_schedule: bool


def joining_fix(jobs: list[JobOutline]) -> str:
    """Say how to bring jobs into the merge request pipeline."""
    fixes = []
    if not all(job.has_rules for job in jobs):
        fixes.append(f"Add `workflow: {{rules: [{{when: always}}]}}` to {PIPELINE}.")
    if with_rules := [job.name for job in jobs if job.has_rules]:
        fixes.append(f'Give {join(with_rules)} the rule `if: $CI_PIPELINE_SOURCE == "merge_request_event"`.')
    return " ".join(fixes)


def read_pipeline(root: Path) -> list[Document]:
    """Parse the pipeline's files, and return each after those that it includes."""
    documents: dict[str, Document] = {}
    waiting = [PIPELINE]
    while waiting:
        file = waiting.pop()
        if file not in documents:
            documents[file] = YamlDocument(file, without_tags(read_text(root / file, file)))
            for pattern in filter(None, _includes(documents[file])):
                paths = sorted(root.glob(re.sub(r"\*\*(?!/)", "**/*", pattern)))
                waiting += [path.relative_to(root).as_posix() for path in paths if path.is_file()]
    return list(reversed(documents.values()))


def _includes(document: Document) -> Iterator[str | None]:
    """List the glob of each `include` from this repository, and None for each that is remote or conditional."""
    include = as_mapping(document.data).get("include") or []
    for entry in include if isinstance(include, list) else [include]:
        name = entry if isinstance(entry, str) and "://" not in entry else as_mapping(entry).get("local")
        if isinstance(name, str) and name.strip("/") and "rules" not in as_mapping(entry):
            yield name.lstrip("/")
        else:
            yield None


def _predefined_variables(event: SimulatedEvent, branch: str) -> dict[str, Any]:
    """Return the variables that GitLab would set on the event. `branch` is the main one."""
    trigger, is_request = event.trigger, event.is_before_merge
    return {
        "CI_PIPELINE_SOURCE": PIPELINE_SOURCES[trigger],
        "CI_DEFAULT_BRANCH": branch,
        "CI_PROJECT_DIR": ".",
        "CI_COMMIT_BRANCH": None if is_request or trigger == "release" else branch,
        "CI_COMMIT_TAG": event.tag if trigger == "release" else None,
        "CI_MERGE_REQUEST_EVENT_TYPE": {"pull_request": "detached", "merge_group": "merge_train"}.get(trigger),
        "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": branch if is_request else None,
        "CI_MERGE_REQUEST_DIFF_BASE_SHA": TRUE_BASE if is_request else None,
        "CI_MERGE_REQUEST_IID": "1" if is_request else None,
        "CI_MERGE_REQUEST_ID": "1" if is_request else None,
        "CI_OPEN_MERGE_REQUESTS": "1" if is_request else None,
        "CI_COMMIT_REF_NAME": branch if trigger in ("push", "schedule") else UNKNOWN,
        "CI_PIPELINE_SCHEDULE_DESCRIPTION": schedule_description(event.lane) if trigger == "schedule" else None,
        "PROCTOR_LANE": event.lane if trigger in ("schedule", "manual") else None,
    }


class _Keyword(NamedTuple):
    """The value of a key in the pipeline, and where it was written, since jobs are merged from many places."""

    value: Any
    document: Document
    path: KeyPath

    def child(self, key: str | int, value: Any) -> "_Keyword":
        return _Keyword(value, self.document, (*self.path, key))

    def children(self) -> dict[str, "_Keyword"]:
        return {key: self.child(key, value) for key, value in as_mapping(self.value).items()}

    def position(self) -> Position:
        return Position.of(self.document, self.path)

    def problem(self, message: str, fix: str, kind: FlawKind = "other") -> CallProblem:
        return CallProblem.at(self.document, self.path, message, fix, kind)


_MergedJob = dict[str, _Keyword]
"""A job's keywords. Each variable has an entry of its own, as "$NAME", since GitLab merges those one by one."""


def _is_manual(job: _MergedJob) -> bool:
    return "when" in job and job["when"].value == "manual"


class _GitlabSimulator:
    def __init__(self, root: Path, documents: list[Document], event: SimulatedEvent, branch: str) -> None:
        self.root = root
        self.documents = documents
        self.event = event
        self.predefined = _predefined_variables(event, branch)
        self.simulation = Simulation()
        self.definitions: dict[str, list[_Keyword]] = {}
        """Each top-level key, with its value in every file that has it. A later one overrides an earlier one."""
        for document in documents:
            for name, keyword in _Keyword(document.data, document, ()).children().items():
                self.definitions.setdefault(name, []).append(keyword)

    def run(self) -> Simulation:
        for document in self.documents:
            if None in _includes(document):
                self._add_opaque("an include that is remote or conditional", Position.of(document, ("include",)))
        workflow_rules = self._merged("workflow").get("rules")
        inherited = list(self._rule_problems(workflow_rules)) if workflow_rules else []
        for name, job in self.jobs().items():
            problems = self._job_problems(name, job, has_workflow_rules=workflow_rules is not None)
            self._run_job(name, job, [*inherited, *problems])
        return self.simulation

    def jobs(self) -> dict[str, _MergedJob]:
        shared = {f"${key}": keyword for key, keyword in self._merged("variables").items()} | self._merged("default")
        names = (name for name in self.definitions if name not in _NOT_JOBS and not name.startswith("."))
        return {name: shared | self._merged(name) for name in names}

    def stages(self) -> list[str]:
        listed = as_list(self.definitions["stages"][-1].value) if "stages" in self.definitions else _DEFAULT_STAGES
        return [str(stage) for entry in listed for stage in as_list(entry)]  # an alias may have put a list in the list

    def starts_a_pipeline(self) -> bool:
        rules = self._merged("workflow").get("rules")
        return not rules or would_run(self._rule_problems(rules))

    def may_run(self, job: _MergedJob) -> bool:
        """Tell whether a pipeline for the event can have the job."""
        if not self.starts_a_pipeline():
            return False
        if "rules" in job:
            return would_run(self._rule_problems(job["rules"]))
        if "except" in job and self._is_among(job["except"].value):
            return False
        if "only" in job:
            return self._is_among(job["only"].value) is not False
        return not self.event.is_before_merge or "rules" in self._merged("workflow")

    def _is_among(self, policy: Any) -> bool | None:
        """Tell whether the refs of an `only` or an `except` take in the event. None if they leave it open."""
        refs = as_list(policy.get("refs") if isinstance(policy, dict) else policy)
        kinds = {"schedule": ["branches", "schedules"], "push": ["branches", "pushes"]}.get(self.event.trigger)
        names = [*kinds, self.predefined["CI_COMMIT_BRANCH"]] if kinds else ["merge_requests"]
        return any(name in refs for name in names) if refs else None

    def _merged(self, name: str, depth: int = 0) -> _MergedJob:
        """Merge the definitions of a top-level key with those that it `extends`."""
        own: _MergedJob = {}
        for definition in self.definitions.get(name, ()):
            keywords = definition.children()
            own |= keywords
            if "variables" in keywords:
                own |= {f"${key}": variable for key, variable in keywords["variables"].children().items()}
        inherited: _MergedJob = {}
        if "extends" in own and depth < _MAX_EXTENDS_DEPTH:
            for parent in as_list(own["extends"].value):
                inherited |= self._merged(str(parent), depth + 1)
        return inherited | own

    def _run_job(self, name: str, job: _MergedJob, problems: list[CallProblem]) -> None:
        script, sources = self.script(job)
        variables = {key[1:]: job[key].value for key in job if key.startswith("$") and "\n" not in str(job[key].value)}
        commands = split_commands(expand_variables(script, variables | self.predefined))
        if would_run(problems):
            if "trigger" in job:
                self._add_opaque("a downstream pipeline", job["trigger"].position())
            for command in commands:
                if opaque := opaque_script(command):
                    self._add_opaque(f"`{opaque}`", sources[command.line].position())

        needed = as_list(job["needs"].value) if "needs" in job else []
        needs = [str(as_mapping(one).get("job", one)) for one in needed]
        for invocation in find_invocations(commands, ShellOptions(errexit=True, pipefail=True)):
            position = sources[invocation.line].position()
            call = read_call(
                invocation, self.event, root=self.root, folder="", position=position, job=name, needs=needs
            )
            call.problems += problems
            if self.event.trigger == "schedule":
                call.unseen_schedule = self._schedule_warning(position)
            self.simulation.calls.append(call)

    def script(self, job: _MergedJob) -> tuple[str, list[_Keyword]]:
        """Join a job's `before_script` and `script`. Also returns, for each line, the entry that it came from."""
        lines: list[str] = []
        sources: list[_Keyword] = []
        for part in (job[key] for key in ("before_script", "script") if key in job):
            for number, entry in enumerate(part.value if isinstance(part.value, list) else [part.value]):
                for line in self._script_lines(entry):
                    lines.append(line)
                    sources.append(part.child(number, entry))
        return "\n".join(lines), sources

    def _script_lines(self, entry: Any, depth: int = 0) -> Iterator[str]:
        """Flatten an entry of a script, following `!reference [job, key]`."""
        is_reference = isinstance(entry, list) and len(entry) == 2 and str(entry[0]) in self.definitions
        if is_reference and depth < _MAX_EXTENDS_DEPTH:
            if referred := self._merged(entry[0]).get(str(entry[1])):
                yield from self._script_lines(referred.value, depth + 1)
        elif isinstance(entry, list):
            for item in entry:
                yield from self._script_lines(item, depth)
        elif entry is not None:
            yield from str(entry).rstrip("\n").split("\n")

    def _add_opaque(self, description: str, position: Position) -> None:
        self.simulation.opaque_steps.append(OpaqueStep(description, position))

    def _schedule_warning(self, position: Position) -> Problem:
        lane = self.event.lane
        message = f'GitLab keeps schedules outside the repository, so lint cannot see that of "{lane}".'
        fix = f'Make one with the cron "{self.event.cron}" and the description "{schedule_description(lane)}".'
        return position.problem(message, fix, warning=True)

    def _job_problems(self, name: str, job: _MergedJob, *, has_workflow_rules: bool) -> Iterator[CallProblem]:
        """Report what a job's keywords do to every command in it."""
        definition = self.definitions[name][-1]
        yield from self._optional_job_problems(job)
        if "rules" in job:
            yield from self._rule_problems(job["rules"])
        elif deprecated := job.get("only") or job.get("except"):
            yield deprecated.problem("lint cannot follow `only` and `except`", "Use `rules`.")
        elif self.event.is_before_merge and not has_workflow_rules:
            yield definition.problem("a job without `rules` does not run on merge requests", REWRITE_FIX, "not-run")
        stage = job["stage"].value if "stage" in job else DEFAULT_STAGE
        stages_are_known = "stages" in self.definitions or not any(None in _includes(one) for one in self.documents)
        if stages_are_known and stage not in (".pre", *self.stages(), ".post"):
            message = f'its stage "{stage}" is not under `stages`, so GitLab refuses the whole pipeline'
            yield job.get("stage", definition).problem(message, REWRITE_FIX)
        if "$GIT_DEPTH" not in job or str(job["$GIT_DEPTH"].value) != "0":
            yield definition.problem("the clone lacks the history in which the base is found", "Set GIT_DEPTH to 0.")
        for key, keyword in job.items():
            if key.startswith("$") and (flaw := changed_variable(key[1:])):
                yield keyword.problem(flaw.message, flaw.fix)

    def _rule_problems(self, rules: _Keyword) -> Iterator[CallProblem]:
        """Follow `rules` to the first that may match the event, and report how it can skip the job."""
        for number, data in enumerate(map(as_mapping, as_list(rules.value))):
            matches = holds(data.get("if", True), self.predefined)
            if matches is False:
                continue
            rule = rules.child(number, data)
            is_certain = matches and "changes" not in data and "exists" not in data
            excludes = data.get("when") == "never"
            if excludes and is_certain:
                break
            if "changes" in data:
                yield rule.children()["changes"].problem("a path filter would skip it", PATH_FILTER_FIX)
                return
            yield from self._optional_job_problems(rule.children())
            if not is_certain:
                yield undecided_condition(rule.document, rule.path, self.event)
            if not excludes:
                return
        yield rules.problem(f"these rules are never true on {self.event.trigger}", REWRITE_FIX, "not-run")

    def _optional_job_problems(self, keywords: dict[str, _Keyword]) -> Iterator[CallProblem]:
        """Report the `allow_failure` or `when` of a job or a rule, if a pipeline can then pass without the job."""
        allow_failure, when = keywords.get("allow_failure"), keywords.get("when")
        if allow_failure and allow_failure.value:
            yield allow_failure.problem("allow_failure swallows its result", ADVISORY_FIX, "result-lost")
        if when and when.value in ("manual", "on_failure") and self.event.trigger != "manual":
            yield when.problem(f"`when: {when.value}` keeps it from running", "Remove it.")
