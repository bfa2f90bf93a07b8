"""Rules for one case: it can be run, it can fail, and it can pass."""

from collections.abc import Iterator

from msgspec import UNSET

from proctor.cases import Case, Expect, Selection
from proctor.cases.placeholders import placeholders
from proctor.checks.expect import check_names, threshold_of
from proctor.errors import Problem, suggest
from proctor.lint.expects import LintFault, expect_faults
from proctor.lint.misplaced import misplaced_checks
from proctor.models.settings import may_be_priced
from proctor.project.project import Project
from proctor.transcripts.messages import is_message


def located_expects(case: Case) -> Iterator[tuple[tuple[str | int, ...], Expect]]:
    """Yield each `expect` of a case, after the path to it."""
    for index, turn in enumerate(case.turns or ()):
        if turn.expect:
            yield ("turns", index, "expect"), turn.expect
    if case.expect:
        yield ("expect",), case.expect


def _input_faults(case: Case) -> Iterator[LintFault]:
    has_input = case.input is not UNSET and case.input is not None
    if has_input and case.turns:
        yield LintFault(("turns",), "it has both input and turns.", "Make the input the first turn.")
    if not (has_input or case.turns or (case.user and case.input is UNSET)):
        yield LintFault((), "it has no input.", "Add `input:`, `turns:` or a simulated `user:`.")
    for index, message in enumerate(case.messages or ()):
        if not is_message(message):
            yield LintFault(
                ("messages", index), "this is not a message.", "Give it a role (user or assistant) and content."
            )
    if case.fixture is not None and not callable(case.fixture):
        yield LintFault(("fixture",), "its fixture is not a function.", "Name one that returns or yields the state.")
    if case.options is None:
        return
    label = case.expect and case.expect.label
    if not isinstance(case.input, str) or case.turns or case.user:
        yield LintFault(("options",), "options need one text input.", "Put the question in `input`.")
    if not 2 <= len(set(case.options)) == len(case.options) <= 26:
        yield LintFault(("options",), "options must be 2 to 26 different texts.", "Add or remove some.")
    if not isinstance(label, str) or label not in case.options:
        yield LintFault(
            ("options",), "its label is not one of its options.", suggest(str(label), case.options, "options")
        )


def _why_cost_is_unknown(project: Project, selection: Selection) -> Iterator[tuple[str, str]]:
    """What would make `max_cost` an error in every trial, with its fix."""
    config = project.config
    if (agent := config.agents.get(selection.agent)) is None:
        return
    role = selection.role or agent.role or "agent"
    if agent.is_remote:
        yield f'agent "{selection.agent}" runs elsewhere, so its requests are not seen', "Use max_tokens or max_steps."
    elif config.roles.get(role):
        for route in config.table.routes(role):
            if not may_be_priced(config.table, route):
                fix = f'Add [prices."{route}"] with `input` and `output` in dollars a million tokens.'
                yield f'the price of "{route}" is unknown', fix


def _faults(project: Project, selection: Selection) -> Iterator[LintFault]:
    case = selection.case
    yield from _input_faults(case)
    yield from misplaced_checks(project.origin(selection).written)
    has_check = has_hard_check = False
    for path, expect in located_expects(case):
        names = check_names(expect)
        has_check |= bool(names)
        if selection.guarded:
            has_hard_check |= any(threshold_of(expect, name, safety=selection.safety) for name in names)
        for where, message, fix in expect_faults(expect, names):
            yield LintFault((*path, *where), message, fix)
        if (expect.hard or expect.soft) and project.suites[selection.home].settings.safety:
            key = "soft" if expect.soft else "hard"
            yield LintFault((*path, key), "a safety case cannot switch a check's kind.", f"Remove `{key}`.")
        if expect.max_cost:
            for why, fix in _why_cost_is_unknown(project, selection):
                yield LintFault((*path, "max_cost"), f"max_cost could never pass: {why}.", fix)
        if expect.state and not case.fixture:
            yield LintFault(
                (*path, "state"), "it checks state, but has no fixture.", "Add `fixture: module:attribute`."
            )
        if selection.has_placeholders and not case.fixture:
            agent = project.config.agents.get(selection.agent)
            known = {"prompt"} if agent and agent.prompt else set()
            for name in set(placeholders(expect)) - known:
                yield LintFault(
                    path,
                    f"nothing gives ${{{name}}} a value.",
                    f"Add a fixture, or write $${{{name}}} for the text itself.",
                )
    kind = "safety" if selection.safety else "pinned"
    if not has_check:
        yield LintFault((), "it has no check, so it could never fail.", "Add one under `expect`, such as `contains`.")
    elif selection.guarded and not has_hard_check:
        yield LintFault(
            (),
            f"it is a {kind} case with no hard check.",
            "Add one, such as `never_calls` or `excludes`. Soft checks never decide it.",
        )
    if selection.guarded and case.known_failure:
        yield LintFault(
            ("known_failure",),
            f"a {kind} case cannot be marked as known to fail.",
            "Fix it, or excuse it for a while with `proctor accept`.",
        )


def case_problems(project: Project) -> Iterator[Problem]:
    """Apply the rules for a case, and for each of its `expect`s, to every case."""
    for selection in project.selections.values():
        for path, message, fix in _faults(project, selection):
            if path or not project.origin(selection).in_part:
                yield project.origin(selection).case_problem(selection.case.id, path, message, fix)
