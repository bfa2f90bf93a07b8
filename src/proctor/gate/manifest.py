"""What a commit asks of its agent: enough to tell whether a change lowered the bar."""

from msgspec import Struct

from proctor.project.project import Project


class Standing(Struct, array_like=True):
    hash: str
    safety: bool
    pinned: bool
    known_failure: bool
    smoke: bool


class SuiteBar(Struct):
    keys: list[str]
    floor: float | None
    min_precision: float | dict[str, float] | None
    min_recall: float | dict[str, float] | None
    when: str | None


class Manifest(Struct):
    cases: dict[str, Standing] = {}
    """By selection key."""
    suites: dict[str, SuiteBar] = {}
    unreadable: list[str] = []
    """Suites of which some part could not be loaded."""


def manifest_of(project: Project) -> Manifest:
    return Manifest(
        {
            key: Standing(
                item.hash, item.safety, bool(item.case.pinned), bool(item.case.known_failure), bool(item.case.smoke)
            )
            for key, item in project.selections.items()
        },
        {
            name: SuiteBar(
                [item.key for item in suite.selections], own.floor, own.min_precision, own.min_recall, own.when
            )
            for name, suite in project.suites.items()
            for own in [suite.settings]
        },
        sorted(project.loader.incomplete),
    )
