"""Excusing named cases, on the record."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from proctor.cases import Selection
from proctor.cases.selection import name_of
from proctor.errors import SetupError, suggest
from proctor.gate.base import Base, find_base
from proctor.gate.control import Control
from proctor.project.project import Project
from proctor.results import Finding
from proctor.runner.local import local_executor
from proctor.store.accepted import ACCEPTED, REMOVED, Acceptance, write_acceptance
from proctor.store.files import digest
from proctor.verdict.acceptances import LONGEST_FOR_GUARDED, standings

USUAL_DAYS = 14


def _matching(reference: str, names: set[str], project: Project) -> set[str]:
    suite, _, case_id = name_of(reference).partition("/") if "/" in reference else ("", "", reference)
    if suite and case_id == "*":
        return {name for name in names if name.startswith(f"{suite}/")}
    found = {name for name in names if name == f"{suite}/{case_id}" or (not suite and name.endswith(f"/{case_id}"))}
    including = project.suites[suite].selections if suite in project.suites else []
    return found or {item.name for item in including if item.case.id == case_id}


async def _names_in_base(project: Project, ref: str | None) -> set[str]:
    if (base := find_base(project.repository, ref)) is None:
        return set()
    async with local_executor(project) as local:
        control = Control(base, local.pool)
        try:
            manifest = await control.manifest()
        finally:
            await control.aclose()
    return {name_of(key) for key in manifest.cases} if manifest else set()


async def accept(
    project: Project, cases: Sequence[str], reason: str, *, days: int | None = None, base: str | None = None
) -> Path:
    """Write an acceptance for the cases as they are now, or for their removal, and return its path."""
    if not reason.strip() or not cases:
        raise SetupError.of("An acceptance needs cases and a reason.", "Say why, for those who review it.")
    if days is not None and not 1 <= days <= LONGEST_FOR_GUARDED.days:
        raise SetupError.of(f"An acceptance cannot last {days} days.", f"Give 1 to {LONGEST_FOR_GUARDED.days}.")
    if project.loader.problems:
        raise SetupError(*project.loader.problems)
    known = {item.name for item in project.selections.values()}
    if not all(_matching(reference, known, project) for reference in cases):
        known |= await _names_in_base(project, base)
    names = set()
    for reference in cases:
        found = _matching(reference, known, project)
        if not found or (len(found) > 1 and not reference.endswith("/*")):
            fix = f"Name one of: {', '.join(sorted(found))}." if found else suggest(reference, known, "cases")
            raise SetupError.of(f'"{reference}" names {len(found) or "no"} cases.', fix)
        names |= found
    if days is None and any(item.guarded and item.name in names for item in project.selections.values()):
        days = USUAL_DAYS
    now, standing = datetime.now(UTC), standings(project.selections.values(), names)
    acceptance = Acceptance(
        reason=reason.strip(),
        made=now,
        expires=now + timedelta(days) if days else None,
        cases={name: standing.get(name, REMOVED) for name in sorted(names)},
    )
    slug = re.sub(r"[^a-z0-9]+", "-", min(names).lower())[:40].strip("-")
    return write_acceptance(project.root, f"{now:%Y%m%d}-{slug}-{digest(repr(acceptance).encode())[:6]}", acceptance)


def newly_accepted(
    acceptances: Mapping[str, Acceptance], selections: Mapping[str, Selection], base: Base | None, now: datetime
) -> tuple[set[str], list[Finding]]:
    """The names of the cases that this change accepts as they are now, and a finding for each such acceptance."""
    covered: set[str] = set()
    findings = []
    for file, acceptance in acceptances.items() if base else ():
        assert base and file.startswith(ACCEPTED)
        if base.repository.prefix + file not in base.changed or (acceptance.expires and acceptance.expires <= now):
            continue
        standing = standings(selections.values(), acceptance.cases)
        names = [name for name, hash in acceptance.cases.items() if standing.get(name, REMOVED) == hash]
        until = f" until {acceptance.expires:%Y-%m-%d}" if acceptance.expires else ""
        if names:
            findings.append(
                Finding("acceptance", "info", f"accepted by this change{until}: {acceptance.reason}", names)
            )
        covered.update(names)
    return covered, findings
