"""The Review page: the candidates that wait, after those on which a decision can still be undone."""

from collections.abc import Mapping

from msgspec import Struct, structs

from proctor.board.queues import Answer, window
from proctor.board.rendering import render
from proctor.board.site import Site
from proctor.curate import review
from proctor.curate.candidates import Candidate, Candidates, ReviewState
from proctor.curate.decisions import Decision, decide
from proctor.curate.expected_labels import labels_on_offer
from proctor.curate.faults import CandidateFault
from proctor.errors import Conflict
from proctor.project.project import Project


class _Card(Struct):
    candidate: Candidate
    state: ReviewState
    faults: list[CandidateFault] = []
    labels: list[str] = []
    """Those that its suite has."""


def _waiting_cards(project: Project, suite: str | None = None) -> dict[str, _Card]:
    waiting = review.waiting(project, suite)
    labels = {name: labels_on_offer(project, name) for name in {item.candidate.suite for item in waiting}}
    return {
        item.candidate.name: _Card(item.candidate, "waiting", item.faults, labels[item.candidate.suite])
        for item in waiting
    }


class PostedReview(Decision, frozen=True, tag="review"):
    """A decision on a candidate, as the page sends it."""

    def apply(self, project: Project) -> Answer:
        undo, conflict = None, ""
        try:
            undo = PostedReview(**structs.asdict(decide(project, self)))
        except Conflict as error:
            conflict = str(error)
        if not (found := Candidates(project).find(self.name)):
            return Answer("", undo, conflict)
        candidate, state = found
        # The decision may have changed the suite since `project` read it.
        waiting = _waiting_cards(Project(project.root), candidate.suite) if state == "waiting" else {}
        return Answer(render("review_card", card=waiting.get(self.name) or _Card(candidate, state)), undo, conflict)


def review_page(site: Site, query: Mapping[str, str]) -> str:
    project = site.catalog.project
    waiting = _waiting_cards(project)
    decided = {
        candidate.name: _Card(candidate, state)
        for candidate, state in Candidates(project).decided()
        if candidate.name not in waiting and not (state == "kept" and project.withholds(candidate.case_name))
    }
    queue, cards = window(list(decided), list(waiting), query.get("at", "")), decided | waiting
    return site.page("review", "review.html", queue=queue, cards=[cards[name] for name in queue.ids])
