"""The labels that a suite expects of a classifier, to offer to a reviewer and to tell a misspelt one by."""

from collections.abc import Iterable

from proctor.cases import Case
from proctor.checks.values import fold_label
from proctor.project.project import Project


def labels_of(case: Case | None) -> list[str]:
    """List what a case expects as a reviewer types it: "refund", or "intent=refund" for each part of a combination.

    The answer to a multiple-choice question is left out, since lint holds it to the case's own options.
    """
    label = case.expect.label if case and case.expect and not case.options else None
    if isinstance(label, dict):
        return [f"{key}={value}" for key, value in label.items()]
    return [label] if label else []


def labels_on_offer(project: Project, suite: str) -> list[str]:
    """List the labels of a suite's cases, but for those that are held out."""
    selections = project.suites[suite].selections if suite in project.suites else []
    return sorted({label for item in selections if not item.held_out for label in labels_of(item.case)})


def not_on_offer(labels: Iterable[str], offered: Iterable[str]) -> list[str]:
    """Return the labels that the check would not take for any of those offered."""
    folded = set(map(fold_label, offered))
    return [label for label in labels if fold_label(label) not in folded]
