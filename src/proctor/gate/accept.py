"""Excusing named cases, on the record."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path

from proctor.baselines.acceptances import LONGEST_FOR_GUARDED, REMOVED, Acceptance, standings, write_acceptance
from proctor.cases import Selection
from proctor.cases.selection import name_of
from proctor.errors import SetupError, suggest
from proctor.files.io import digest
from proctor.gate.base_cases import find_edits
from proctor.gate.base_commit import find_base
from proctor.gate.base_runner import BaseRunner
from proctor.project.project import Project
from proctor.results.findings import Finding
from proctor.results.run import CaseResult, Tally
from proctor.runner.session import load_project

USUAL_DAYS = 14
_RUNS_SEARCHED = 5


def _matching(reference: str, names: set[str], project: Project) -> set[str]:
    suite, _, case_id = name_of(reference).partition("/") if "/" in reference else ("", "", reference)
    if suite and case_id == "*":
        return {name for name in names if name.startswith(f"{suite}/")}
    found = {name for name in names if name == f"{suite}/{case_id}" or (not suite and name.endswith(f"/{case_id}"))}
    including = project.suites[suite].selections if suite in project.suites else []
    return found or {item.name for item in including if item.case.id == case_id}


def _last_results(project: Project, names: set[str]) -> dict[str, list[CaseResult]]:
    """By name, the results of the cases as they are now, each in the newest stored run that has it."""
    waiting = {key: item for key, item in project.selections.items() if item.name in names}
    results: dict[str, list[CaseResult]] = {}
    for run in islice(project.store.runs(), _RUNS_SEARCHED):
        for key, case in run.cases.items():
            item = waiting.pop(key, None)
            if item and item.hash == case.hash:
                results.setdefault(item.name, []).append(case)
    return results


def _failing_rate(results: list[CaseResult]) -> Tally | None:
    """The lowest pass rate among a case's results, by its own checks alone, if it failed them at all."""
    tallies = [Tally(case.passes + case.failed_base_checks_only, case.tally.runs) for case in results]
    return min((one for one in tallies if one.passes < one.runs), key=lambda one: one.passes / one.runs, default=None)


async def accept(
    project: Project,
    cases: Sequence[str],
    reason: str,
    *,
    days: int | None = None,
    base: str | None = None,
    cost: bool = False,
) -> Path:
    """Write an acceptance for the cases as they are now, their removal or their `cost`, and return its path."""
    if not reason.strip() or not cases:
        raise SetupError.of("An acceptance needs cases and a reason.", "Say why, for those who review it.")
    if days is not None and not 1 <= days <= LONGEST_FOR_GUARDED.days:
        raise SetupError.of(f"An acceptance cannot last {days} days.", f"Give 1 to {LONGEST_FOR_GUARDED.days}.")
    async with load_project(project) as loaded:
        loaded.catalog.require_readable()
        project, commit = loaded.project, find_base(project.repository, base)
        runner = BaseRunner(loaded, commit, concurrency=1) if commit and commit.has_project else None
        edits, _ = await find_edits(loaded, commit, runner)
    known = {name_of(key) for key in (*edits.ours.cases, *edits.base.cases)}
    names = set()
    for reference in cases:
        found = _matching(reference, known, project)
        if not found or (len(found) > 1 and not reference.endswith("/*")):
            fix = f"Name one of: {', '.join(sorted(found))}." if found else suggest(reference, known, "cases")
            raise SetupError.of(f'"{reference}" names {len(found) or "no"} cases.', fix)
        names |= found
    now = datetime.now(UTC)
    if cost:
        expires = now + timedelta(days) if days else None
        rise = Acceptance(reason=reason.strip(), made=now, expires=expires, cases={}, may_spend_more=sorted(names))
        return _write(project, min(names), rise)
    # Accepting an edit must not switch a passing case off for the changes that follow.
    edited = {name_of(edits.moved.get(key, key)) for key in edits.weakened}
    results = _last_results(project, names)
    edited |= {name for name, seen in results.items() if any(case.failed_base_checks_only for case in seen)}
    rates = {name: rate for name, seen in sorted(results.items()) if (rate := _failing_rate(seen))}
    edits_only = (names & edited) - rates.keys()
    if days is None and any(item.guarded and item.name in names - edits_only for item in project.selections.values()):
        days = USUAL_DAYS
    standing = standings(project.selections.values(), names)
    acceptance = Acceptance(
        reason=reason.strip(),
        made=now,
        expires=now + timedelta(days) if days else None,
        cases={name: standing.get(name, REMOVED) for name in sorted(names)},
        edits_only=sorted(edits_only),
        rates=rates,
    )
    return _write(project, min(names), acceptance)


def _write(project: Project, first_case: str, acceptance: Acceptance) -> Path:
    slug = re.sub(r"[^a-z0-9]+", "-", first_case.lower())[:40].strip("-")
    name = f"{acceptance.made:%Y%m%d}-{slug}-{digest(repr(acceptance).encode())[:6]}"
    return write_acceptance(project.root, name, acceptance)


def newly_accepted(
    acceptances: Mapping[str, Acceptance], selections: Mapping[str, Selection], now: datetime
) -> tuple[set[str], list[Finding]]:
    """For the acceptances that a change adds: the names of the cases that they fit, and a finding for each."""
    covered: set[str] = set()
    findings = []
    for acceptance in acceptances.values():
        if acceptance.may_spend_more:
            message = "may spend more, as this change accepts"
            findings.append(Finding("acceptance", "info", message, acceptance.may_spend_more, detail=acceptance.reason))
        if acceptance.expires and not timedelta(0) < acceptance.expires - now <= LONGEST_FOR_GUARDED:
            continue
        standing = standings(selections.values(), acceptance.cases)
        names = [name for name, hash in acceptance.cases.items() if standing.get(name, REMOVED) == hash]
        until = f" until {acceptance.expires:%Y-%m-%d}" if acceptance.expires else ""
        if names:
            findings.append(
                Finding("acceptance", "info", f"accepted by this change{until}", names, detail=acceptance.reason)
            )
        covered.update(names)
    return covered, findings
