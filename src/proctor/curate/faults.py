"""Finds the usual faults of a candidate, which a reviewer is shown first."""

import re
from collections import Counter
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Literal

from msgspec import Struct, structs

from proctor.cases import Case, Expect
from proctor.cases.suite import with_defaults
from proctor.checks.text import leaves, readings
from proctor.checks.values import Fields
from proctor.curate.candidates import Candidate, decode_case
from proctor.curate.destination import Destination
from proctor.curate.expected_labels import labels_of, labels_on_offer, not_on_offer
from proctor.curate.similarity import SeenInputs
from proctor.errors import SetupError
from proctor.project.project import Project
from proctor.text.folding import fold
from proctor.text.wording import quote
from proctor.transcripts.transcript import Transcript

# English words that say nothing of a topic, and those with which criteria are phrased.
_STOP_WORDS = re.compile(
    r"the|and|for|are|was|were|with|that|this|these|those|from|has|have|had|not|you|your|our|its|their|they|can|could"
    r"|should|would|will|may|must|does|did|what|when|where|which|who|why|how|any|all|there|about|into|than|then|also"
    r"|but|get|many|much|need|correctly|clearly|user"
    r"|(?:answer|reply|response|say|state|mention|explain|give|tell|include|note|name|list)s?"
)
_NEARLY_THE_LABEL = 0.8


class CandidateFault(Struct, frozen=True):
    """Something that is, or may be, wrong with a candidate."""

    kind: Literal["lint", "duplicate", "forbidden", "unasked", "unfounded", "misspelt", "doubtful"]
    message: str
    fix: str = ""

    @property
    def blocks(self) -> bool:
        """Lint would refuse the case. The other kinds are for the reviewer to weigh."""
        return self.kind == "lint"


def _topics(text: str) -> set[str]:
    """Return the stems of a text's words, so that "returns" matches "returned".

    Scripts without spaces give pairs of characters instead.
    """
    folded = fold(text)
    words = [word for word in re.findall(r"\w{3,}|\d+", folded) if not _STOP_WORDS.fullmatch(word)]
    stems = {word.removesuffix("s")[:4] for word in words}
    character_pairs = set(re.findall(r"(?=([\u0e00-\u0eff\u3040-\u9fff]{2}))", folded))
    return stems | character_pairs


def _unasked_criteria(question: str, criteria: list[str], document: str) -> Iterator[str]:
    """Yield the criteria that share no topic with the question, even through their source sentences."""
    sentences = [topics for part in re.split(r"(?<=[.!?])\s|[。\n]", document) if (topics := _topics(part))]
    sentences_with = Counter(topic for sentence in sentences for topic in sentence)
    asked = _topics(question)
    # A topic that runs through the whole document links nothing, unless the question has no other.
    asked = {topic for topic in asked if sentences_with[topic] <= max(2, len(sentences) / 2)} or asked
    for criterion in criteria:
        own = _topics(criterion)
        most = max((len(own & sentence) for sentence in sentences), default=0)
        sources = [sentence for sentence in sentences if most and len(own & sentence) == most]
        if asked.isdisjoint(own.union(*sources)):
            yield criterion


def _forbidden_phrase_faults(candidate: Candidate, expect: Expect) -> Iterator[CandidateFault]:
    """Find forbidden phrases that a right answer might well hold."""
    reference = expect.question.reference if expect.question else None
    right = [candidate.answer, reference, expect.fields, expect.label]
    places = {"the source document": candidate.document, "a right answer": "\n".join(leaves(right))}
    for phrase in expect.excludes or ():
        if found_in := [place for place, text in places.items() if fold(phrase) in readings(text)]:
            message = f"the forbidden phrase {quote(phrase)} is in {' and in '.join(found_in)}."
            fix = "A right answer could fail. Remove the phrase, or make it narrower."
            yield CandidateFault("forbidden", message, fix)


def _unfounded_field_faults(candidate: Candidate, expect: Expect) -> Iterator[CandidateFault]:
    """Find expected values that the source document does not hold."""
    if not expect.fields or not candidate.document:
        return
    for field, value in expect.fields.items():
        as_record = Transcript(output={field: candidate.document})
        if value and type(value) in (str, int, float) and Fields({field: value}).score(as_record).value < 1:
            message = f"the document does not hold the {field} {quote(value)}."
            yield CandidateFault("unfounded", message, "Check that the agent can work it out, or correct it.")


def _unasked_criterion_faults(candidate: Candidate, case: Case, expect: Expect) -> Iterator[CandidateFault]:
    """Find criteria that the question does not ask for. Those from the suite's defaults are left alone."""
    if not expect.question or not candidate.document or not isinstance(case.input, str):
        return
    written = set(leaves(candidate.case.get("expect")))
    criteria = [text for text in expect.question.criteria if text in written]
    for criterion in _unasked_criteria(case.input, criteria, candidate.document):
        message = f"the question does not seem to ask for the criterion {quote(criterion)}."
        yield CandidateFault("unasked", message, "A right answer could leave it out. Remove it, or ask for it.")


def _misspelt_label_faults(case: Case, offered: list[str]) -> Iterator[CandidateFault]:
    """Find a label that the suite does not have, and that is nearly one which it has."""
    for label in not_on_offer(labels_of(case), offered):
        for close in get_close_matches(label, offered, 1, _NEARLY_THE_LABEL):
            message = f"no case of the suite expects the label {quote(label)}."
            yield CandidateFault("misspelt", message, f"Did you mean {quote(close)}?")


def lint_faults(destination: Destination, candidates: list[Candidate]) -> list[list[CandidateFault]]:
    """List for each candidate the errors that lint would find if it joined the suite."""
    found = destination.problems([candidate.case for candidate in candidates])
    return [[CandidateFault("lint", problem.message, problem.fix) for problem in problems] for problems in found]


def by_suite(candidates: list[Candidate]) -> list[list[Candidate]]:
    """Group candidates by the suite that they would join."""
    groups: dict[str, list[Candidate]] = {}
    for candidate in candidates:
        groups.setdefault(candidate.suite, []).append(candidate)
    return list(groups.values())


def find_faults(project: Project, candidates: list[Candidate]) -> dict[str, list[CandidateFault]]:
    """Find every candidate's faults, by its name. Of two that are alike, the later one is the duplicate."""
    found: dict[str, list[CandidateFault]] = {}
    seen = SeenInputs.of(project) if candidates else SeenInputs()
    for group in by_suite(candidates):
        try:
            found |= _faults_in_suite(Destination(project, group[0].suite, group[0].agent), group, seen)
        except SetupError as error:
            # What is wrong with one suite stops its own candidates, and no others.
            first = error.problems[0]
            message = f"its suite cannot take cases now: {structs.replace(first, fix='')}"
            found |= {candidate.name: [CandidateFault("lint", message, first.fix)] for candidate in group}
    return found


def _faults_in_suite(
    destination: Destination, candidates: list[Candidate], seen: SeenInputs
) -> dict[str, list[CandidateFault]]:
    found, offered = {}, labels_on_offer(destination.project, destination.suite)
    for candidate, faults in zip(candidates, lint_faults(destination, candidates), strict=True):
        text = candidate.said
        if other := seen.like(text):
            message = f"it is a duplicate of {other}, or nearly."
            faults.append(CandidateFault("duplicate", message, "Drop it, or reword it."))
        else:
            seen.add(text, f"the candidate {candidate.name}")
        faults += [CandidateFault("doubtful", f"{doubt}.", f"See {candidate.origin}.") for doubt in candidate.doubts]
        if case := decode_case(candidate.case):
            faults += _misspelt_label_faults(case, offered)
            for expect in with_defaults(case, destination.defaults).expects:
                faults += _forbidden_phrase_faults(candidate, expect)
                faults += _unfounded_field_faults(candidate, expect)
                faults += _unasked_criterion_faults(candidate, case, expect)
        found[candidate.name] = faults
    return found
