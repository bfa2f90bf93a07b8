"""A stored run as it may be shown today, when cases may be held out that were not when it was made."""

from collections.abc import Collection, Iterable

from msgspec import structs

from proctor.cases.selection import Selection, name_of
from proctor.files.io import digest
from proctor.files.layout import EVALS
from proctor.results.causes import Cause
from proctor.results.run import CaseResult, Run

UNNAMED = "(held out)"
"""Stands for a held-out case in the lists of a finding or a cause, which still count it."""


def held_out_names(selections: Iterable[Selection], held_before: Iterable[str] = ()) -> frozenset[str]:
    """The cases that are held out today. One that is gone, or whose file cannot be read, stays as it was before."""
    today = {item.name: item.held_out for item in selections}
    return frozenset(name for name in (*today, *held_before) if today.get(name, True))


def mark_held_out(run: Run, names: Collection[str]) -> Run:
    """Mark these cases as held out, and leave out all that could quote them."""
    since = {key for key, case in run.cases.items() if not case.held_out and name_of(key) in names} if names else ()
    if not since:
        return run

    def as_now(case: CaseResult) -> CaseResult:
        return structs.replace(case, held_out=True, reason="", error="") if case.key in since else case

    return structs.replace(
        run,
        suites=[structs.replace(suite, cases=list(map(as_now, suite.cases))) for suite in run.suites],
        contrasts=[one for one in run.contrasts if not any(key in since for key in one.cases)],
        # The detail of a finding on no particular case may have any of them as its example.
        findings=[one if one.cases else structs.replace(one, detail="") for one in run.findings],
    )


def without_held_out(run: Run, names: Collection[str]) -> Run:
    """As `mark_held_out`, and with none of their names either. Two runs can still be compared case by case."""
    run = mark_held_out(run, names)
    hidden = {name_of(key) for key, case in run.cases.items() if case.held_out}.union(names)
    if not hidden:
        return run

    def disguised(case: CaseResult) -> CaseResult:
        if not case.held_out or name_of(case.key) not in names:
            return case
        return structs.replace(case, id=UNNAMED, key=digest(case.key.encode()), file="", line=None)

    def unnamed(keys: list[str]) -> list[str]:
        return [UNNAMED if name_of(key) in hidden else key for key in keys]

    def without_them(cause: Cause) -> Cause:
        is_in_a_suite = cause.file.startswith(f"{EVALS}/")  # so its lines may be those of any case
        return structs.replace(cause, cases=unnamed(cause.cases), diff="" if is_in_a_suite else cause.diff)

    ids = {name.partition("/")[2] for name in hidden} if run.narrowed_by else ()
    findings = [structs.replace(one, cases=unnamed(one.cases)) for one in run.findings]
    return structs.replace(
        run,
        suites=[structs.replace(suite, cases=list(map(disguised, suite.cases))) for suite in run.suites],
        findings=[structs.replace(one, detail="") if UNNAMED in one.cases else one for one in findings],
        narrowed_by=[UNNAMED if argument in ids else argument for argument in unnamed(run.narrowed_by)],
        causes=list(map(without_them, run.causes)),
    )
