"""The Label page. It shows no judge's score, and others' labels only once the author has given their own."""

from collections.abc import Mapping

from msgspec import Struct, structs

from proctor.board.queues import Answer, window
from proctor.board.rendering import render
from proctor.board.site import Site
from proctor.calibration.label_sheet import Author, JudgedReply, Label, Labeller
from proctor.calibration.labelling import save_label
from proctor.calibration.labels import Labels
from proctor.errors import Conflict, SetupError
from proctor.files.strict import read_share
from proctor.judge.prompt import criteria_of
from proctor.project.project import Project
from proctor.text.wording import quote


class _Card(Struct):
    """A reply as one author sees it."""

    id: str
    reply: JudgedReply
    criteria: int
    label: Label
    others: list[JudgedReply]


def _card(labels: Labels, id: str, author: Author) -> _Card:
    reply, label = labels.replies[id], labels.label_for(id, author)
    labelled = [entry.reply for entry in labels.entries[id] if entry.reply.score is not None]
    others = {other.author.key: other for other in labelled if other.author.key != author.key}
    shown = [] if label.score is None else list(others.values())
    return _Card(id, reply, len(criteria_of(reply.question)), label, shown)


class PostedLabel(Struct, tag="label", forbid_unknown_fields=True):
    """A score for a reply, as the page sends it."""

    id: str
    version: str
    """That of the label on the card."""
    score: str | None
    """As it was typed. None takes the label back."""
    note: str
    by: Labeller
    name: str

    def apply(self, project: Project) -> Answer:
        author, score = Author(self.by, self.name), None if self.score is None else read_share(self.score)
        if score is None and self.score is not None:
            raise SetupError.of(f"The score is {quote(self.score)}.", "Give a number from 0 to 1.")
        undo, conflict = None, ""
        try:
            old, new = save_label(project.root, self.id, author, score, note=self.note, version=self.version)
            earlier_score = None if old.score is None else f"{old.score:f}"
            undo = structs.replace(self, version=new.version, score=earlier_score, note=old.note)
        except Conflict as error:
            conflict = str(error)
        labels = Labels.to_show(project)
        card = "" if self.id in labels.withheld else render("label_card", card=_card(labels, self.id, author))
        return Answer(card, undo, conflict)


def label_page(site: Site, query: Mapping[str, str]) -> str:
    """Render an author's own labels, to correct, and then the replies that wait for them."""
    project, at = site.catalog.project, query.get("at", "")
    author = Author("model" if query.get("by") == "model" else "person", query.get("name", "").strip())
    labels = Labels.to_show(project)
    unlabelled, first_opinions = labels.open_to(author, second_opinions=True), labels.open_to(author)
    wants_others = "second" in query
    # The reply that was on screen stays there, even if someone else has labelled it since.
    waiting = [id for id in unlabelled if wants_others or id in first_opinions or id == at]
    queue = window([id for id in labels.replies if id not in unlabelled and id not in labels.withheld], waiting, at)
    return site.page(
        "label",
        "label.html",
        queue=queue,
        cards=[_card(labels, id, author) for id in queue.ids],
        author=author,
        wants_others=wants_others,
        labelled_by_others=len(unlabelled) - len(first_opinions),
        withheld=len(labels.withheld),
        unread_suites=sorted(project.loader.incomplete),
    )
