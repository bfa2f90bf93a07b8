"""What the suites hold, for `list`."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from proctor.project.project import Project


class ListedCase(Struct):
    id: str
    key: str
    kind: str | None
    source: str
    smoke: bool
    tags: list[str]
    held_out: bool


class ListedSuite(Struct):
    name: str
    cases: list[ListedCase]
    safety: bool
    sources: dict[str, int]
    kinds: dict[str, int]
    smoke: int
    held_out: int


def list_suites(project: Project, names: Sequence[str] = ()) -> list[ListedSuite]:
    project.require_readable()
    listed = []
    for suite in project.select(names) if names else project.suites.values():
        cases = [
            ListedCase(
                case.id, item.key, case.kind, case.source or "golden", bool(case.smoke), case.tags or [], item.held_out
            )
            for item in suite.selections
            for case in [item.case]
        ]
        sources, kinds = Counter(case.source for case in cases), Counter(case.kind for case in cases if case.kind)
        smoke, held_out = sum(case.smoke for case in cases), sum(case.held_out for case in cases)
        listed.append(
            ListedSuite(suite.name, cases, bool(suite.settings.safety), dict(sources), dict(kinds), smoke, held_out)
        )
    return listed
