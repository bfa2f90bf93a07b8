"""Makes edited copies of a candidate. Nothing is saved here, so an edit that is refused later leaves no trace."""

from typing import Any

from msgspec import structs

from proctor.cases import Case
from proctor.curate.candidates import Candidate, ExpectedLabel
from proctor.errors import SetupError
from proctor.files.decoding import decode
from proctor.files.documents import YamlDocument
from proctor.files.yaml_writer import as_yaml, comments_in
from proctor.text.wording import quote


def with_text(candidate: Candidate, text: str) -> Candidate:
    """Replace the case by one that was typed as YAML, or raise all that is wrong with it."""
    text = text.removesuffix("\n") + "\n"
    document = YamlDocument(candidate.name, text)
    problems = document.cut_texts()
    decode(document.data, Case, document, (), problems)
    if problems:
        raise SetupError(*problems)
    edited = structs.replace(candidate, case=dict(document.data), commented=text if comments_in(text) else "")
    # Where it came from is a fact that an edit does not change by leaving it out.
    if candidate.case.get("source") and not edited.case.get("source"):
        return with_case(edited, edited.case | {"source": candidate.case["source"]})
    return edited


def with_case(candidate: Candidate, case: dict[str, Any]) -> Candidate:
    """Replace the case by a mapping. Comments that were typed into the old one move to the top."""
    return with_text(candidate, "\n".join([*comments_in(candidate.commented), as_yaml(case)]))


def with_checks(candidate: Candidate, checks: dict[str, Any]) -> Candidate:
    """Set keys of the case's `expect`. None removes one."""
    expect = (candidate.case.get("expect") or {}) | checks
    expect = {key: value for key, value in expect.items() if value is not None}
    return with_case(candidate, candidate.case | {"expect": expect})


def with_label(candidate: Candidate, label: ExpectedLabel) -> Candidate:
    """Set the label that the case expects. Text such as "intent=refund, tone=angry" sets those of a combination."""
    old = (candidate.case.get("expect") or {}).get("label")
    if isinstance(label, str) and "=" in label:
        pairs = [part.partition("=") for part in label.split(",")]
        label = {key.strip(): value.strip() for key, _, value in pairs}
    if isinstance(old, dict) and not isinstance(label, dict):
        fix = f"Say which, as {next(iter(old), 'key')}={label}."
        raise SetupError.of(f"{candidate.name} expects several labels.", fix)
    texts = [label] if isinstance(label, str) else [*label, *label.values()]
    if not all(text.strip() for text in texts):
        raise SetupError.of(f"The label {quote(label)} is empty.", "Give one.")
    merged = old | label if isinstance(old, dict) and isinstance(label, dict) else label
    return with_checks(candidate, {"label": merged})
