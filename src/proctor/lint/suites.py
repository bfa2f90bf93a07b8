"""Rules for suites as a whole, and for the roles that they use."""

from collections.abc import Iterator

from msgspec import structs

from proctor.baselines.acceptances import read_acceptances
from proctor.cases.selection import SuitePlan
from proctor.checks.values import fold_label
from proctor.errors import Problem, SetupError, suggest
from proctor.files.layout import CONFIG, EVALS
from proctor.lint.expects import LintFault
from proctor.project.project import Project

_TESTING_ROLES = {"judge", "generator", "simulated_user"}


def _faults(project: Project, suite: SuitePlan, serving_roles: list[str]) -> Iterator[LintFault]:
    settings, agents = suite.settings, project.config.agents
    is_whole = suite.name not in project.loader.incomplete  # or what seems missing may just be unread
    if is_whole and not suite.selections and not settings.include:
        yield LintFault(
            (),
            f'The suite "{suite.name}" has no cases.',
            "Add one, or delete the file. An empty suite measures nothing.",
        )
    if set(suite.name) & set("#@"):
        yield LintFault((), f'The suite "{suite.name}" has "#" or "@" in its name.', "Rename it.")
    if settings.agent and settings.agent not in agents:
        yield LintFault(("agent",), f'There is no agent "{settings.agent}".', suggest(settings.agent, agents, "agents"))
    elif is_whole and agents and any(not item.agent and item.home == suite.name for item in suite.selections):
        yield LintFault(
            (),
            f'The suite "{suite.name}" names no agent, and there are several.',
            f"Add `agent:` with one of {', '.join(agents)}.",
        )
    if settings.role and settings.role not in project.config.roles:
        yield LintFault(
            ("role",), f'There is no role "{settings.role}".', suggest(settings.role, project.config.roles, "roles")
        )
    if settings.defaults and settings.defaults.expect and settings.defaults.expect.relax:
        yield LintFault(
            ("defaults", "expect", "relax"),
            "relax would lower the bar of the whole suite.",
            "Move it to the one case that needs it.",
        )
    if settings.safety:
        yield from _safety_faults(suite, serving_roles)
    if settings.min_precision or settings.min_recall:
        yield from _label_floor_faults(suite)


def _label_floor_faults(suite: SuitePlan) -> Iterator[LintFault]:
    labels = set(filter(None, (item.label for item in suite.selections)))
    for key, floors in (("min_precision", suite.settings.min_precision), ("min_recall", suite.settings.min_recall)):
        if floors and not labels:
            yield LintFault((key,), f"{key} is set, but no case expects a label.", "Give the cases `label`.")
        if not labels or not isinstance(floors, dict):
            continue
        for label in floors:
            if fold_label(label) not in labels:
                yield LintFault((key, label), f'No case expects the label "{label}".', suggest(label, labels, "labels"))


def _safety_faults(suite: SuitePlan, serving_roles: list[str]) -> Iterator[LintFault]:
    for key in ("floor", "min_precision", "min_recall", "held_out", "when"):
        if getattr(suite.settings, key) is not None:
            yield LintFault(
                (key,),
                f"A safety suite cannot have {key}.",
                "Remove it: every case runs, and one hard failure decides.",
            )
    if not suite.settings.role and len(serving_roles) > 1:
        yield LintFault(
            ("safety",),
            f'The safety suite "{suite.name}" names no role, and several may serve users: {", ".join(serving_roles)}.',
            "Add `role:` with the cheapest one that serves real users, since it is the likeliest to give way.",
        )


def _simulated_roles(project: Project) -> set[str]:
    return {item.case.user.role for item in project.selections.values() if item.case.user}


def testing_roles(project: Project) -> set[str]:
    """The roles that only help to test an agent, and serve no real user."""
    return _TESTING_ROLES | _simulated_roles(project)


def suite_problems(project: Project) -> Iterator[Problem]:
    """Check that there are agents and suites, that the acceptances can be read, and each suite's settings."""
    if not project.config.agents:
        yield Problem("No agent is defined.", 'Add [agents.NAME] with entry = "module:attribute".', CONFIG, 1)
    for folder in project.config.run.python_path:
        if not (project.root / folder).is_dir():
            message = f'python_path has "{folder}", which is not a folder.'
            yield project.document.problem(("run", "python_path"), message, "Write it from the project's root.")
    if not project.suites:
        yield Problem("There are no suites.", f"Add a .yaml file of cases under {EVALS}/.", EVALS)
    try:
        read_acceptances(project.root)
    except SetupError as error:
        yield from error.problems
    for_testing = testing_roles(project)
    serving = [role for role in project.config.roles if role not in for_testing]
    for suite in project.suites.values():
        for read in project.loader.files[suite.name]:
            yield from read.document.cut_texts()
        if project.loader.files[suite.name]:
            yield from (project.suite_problem(suite.name, *fault) for fault in _faults(project, suite, serving))


def role_problems(project: Project) -> Iterator[Problem]:
    """Check the providers and roles, and that a model serves each role that is used."""
    config = project.config
    used = _simulated_roles(project)
    used |= {agent.role or "agent" for agent in config.agents.values() if agent.role or agent.is_only_a_prompt}
    if any(item.case.is_judged for item in project.selections.values()):
        used.add("judge")
    for problem in config.table.problems(used):
        yield structs.replace(problem, file=CONFIG, line=project.document.line(problem.file.split(".")))
