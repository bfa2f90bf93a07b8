"""Advice on suites that run, but say less than they seem to."""

from collections.abc import Iterator

from proctor.errors import Problem
from proctor.project.project import Project

FEWEST_CASES = 30


def suite_advice(project: Project) -> Iterator[Problem]:
    uses_smoke = any(item.case.smoke for item in project.selections.values())
    for name, suite in project.suites.items():
        # A safety suite has no score to trust, and runs whole.
        if suite.settings.safety or not suite.selections or name in project.loader.incomplete:
            continue
        # Nor is a score the point where every case must pass.
        all_must_pass = suite.settings.floor == 1 or all(item.case.pinned for item in suite.selections)
        if len(suite.selections) < FEWEST_CASES and not all_must_pass:
            yield project.suite_problem(
                name,
                (),
                f'The suite "{name}" has {len(suite.selections)} of the {FEWEST_CASES} cases that a score needs.',
                "Grow it with `proctor sample` or `proctor generate`.",
                warning=True,
            )
        cases = [item.case for item in suite.selections]
        missed = {case.kind for case in cases if case.kind} - {case.kind for case in cases if case.smoke}
        if missed and uses_smoke and not suite.settings.when:
            kinds = ", ".join(f'"{kind}"' for kind in sorted(filter(None, missed)))
            yield project.suite_problem(
                name,
                (),
                f'No smoke case of "{name}" is of the kind {kinds}.',
                "Mark one of each with `smoke: true`, or a change that breaks a whole kind passes the smoke run.",
                warning=True,
            )
