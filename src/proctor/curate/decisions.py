"""Carries out one reviewer's decision on one candidate, provided that the candidate is still as they saw it."""

from typing import Literal

from msgspec import Struct

from proctor.curate import editing
from proctor.curate.candidates import Candidate, Candidates, ReviewState, decode_case
from proctor.curate.expected_labels import labels_of, labels_on_offer, not_on_offer
from proctor.curate.keeping import add_to_suites, take_from_suite
from proctor.errors import Conflict, SetupError, suggest
from proctor.files.locking import sole_editor
from proctor.project.project import Project
from proctor.text.wording import quote

Action = Literal["keep", "drop", "edit", "reopen"]


class Decision(Struct, frozen=True, forbid_unknown_fields=True):
    """What a reviewer wants done with a candidate. To "reopen" a kept or dropped one is to have it wait again."""

    name: str
    version: str
    """The `Candidate.version` that was shown."""
    action: Action
    text: str | None = None
    """The case as YAML, if it was edited. Like `label`, it goes with "keep" and "edit"."""
    label: str | None = None
    label_is_new: bool = False
    """The reviewer means to give a label that no case of the suite has."""


def decide(project: Project, decision: Decision) -> Decision:
    """Save a decision with its edits, or raise and save none of it. Returns the decision that would undo it."""
    store, name = Candidates(project), decision.name
    with sole_editor(project.root):
        candidate, state = _as_it_was_shown(store, decision)
        if decision.action == "reopen":
            if state == "kept":
                take_from_suite(project.root, candidate)
            store.move(candidate, "waiting", state)
            return Decision(name, candidate.version, "keep" if state == "kept" else "drop")
        if decision.action == "drop":
            store.move(candidate, "dropped")
            return Decision(name, candidate.version, "reopen")
        edited = _edited(project, candidate, decision)
        if decision.action == "keep":
            add_to_suites(project.root, [edited])
            return Decision(name, edited.version, "reopen")
        store.save([edited])
        return Decision(name, edited.version, "edit", candidate.text, label_is_new=True)


def _as_it_was_shown(store: Candidates, decision: Decision) -> tuple[Candidate, ReviewState]:
    name = decision.name
    if not (found := store.find(name)):
        raise Conflict.of(f"{name} is no longer a candidate.", "If it was kept and run, edit it in its suite.")
    candidate, state = found
    if (state == "waiting") == (decision.action == "reopen"):
        became = "reopened" if state == "waiting" else state
        raise Conflict.of(f"{name} has been {became} since it was shown.")
    if candidate.version != decision.version:
        raise Conflict.of(f"{name} has been edited since it was shown.", "Look at it as it is now, and decide again.")
    return found


def _edited(project: Project, candidate: Candidate, decision: Decision) -> Candidate:
    edited = candidate if decision.text is None else editing.with_text(candidate, decision.text)
    if decision.label is not None:
        edited = editing.with_label(edited, decision.label)
    given = not_on_offer(labels_of(decode_case(edited.case)), labels_of(decode_case(candidate.case)))
    if given and not decision.label_is_new:
        known = labels_on_offer(Project(project.root), candidate.suite)
        if known and (unknown := not_on_offer(given, known)):
            fix = f"{suggest(unknown[0], known, 'labels')} If it is meant, mark it as a new label."
            raise SetupError.of(f"No case of {candidate.suite} expects the label {quote(unknown[0])}.", fix)
    return edited
