"""Reads and writes evals/_labels: sheets of replies with people's scores, and the judge's scores in files apart.

People may also keep labels in a spreadsheet there. Proctor reads such a file and never writes to it.
"""

import os
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from typing import NamedTuple

import msgspec
from msgspec import Struct, structs

from proctor.calibration.agreement import ScorePair
from proctor.calibration.label_sheet import FORMAT, Author, JudgedReply, Label, Labeller, parse_sheet, sheet_text
from proctor.cases.sheet_suites import cell_lines
from proctor.errors import SetupError
from proctor.files.io import decode_stored, read_bytes, read_text, write_whole
from proctor.files.layout import LABELS
from proctor.files.sheets import read_sheet
from proctor.files.strict import Share
from proctor.project.project import Project
from proctor.results.run import JudgePolicy

JUDGED = f"{LABELS}/judge"

TABLES = (".csv", ".tsv", ".xlsx")
_TABLE_COLUMNS = ("input", "reply", "criteria", "score", "by")
_WITHHELD = "a held-out case"
_LABELLERS: dict[str, Labeller] = {"person": "person", "model": "model"}


class Judgement(Struct, frozen=True):
    """The judge's score for one reply."""

    score: Share
    reason: str


class _JudgementsFile(Struct, kw_only=True):
    """A batch of one judge version's scores. The file is never changed, so branches never conflict."""

    format: int = FORMAT
    judge: JudgePolicy
    scores: dict[str, Judgement]
    """By the id of the reply."""
    random: list[str] = []
    """The replies that were drawn at random. A sheet that said so would give away which others scored low."""


class SheetEntry(NamedTuple):
    """A reply, and where it is kept."""

    id: str
    file: str
    position: int
    """Its row in a spreadsheet, or its index in a YAML sheet's list."""
    reply: JudgedReply

    @property
    def in_spreadsheet(self) -> bool:
        return self.file.lower().endswith(TABLES)

    @property
    def name(self) -> str:
        """The reply's case, or else its place."""
        place = f"{self.file}:{self.position}" if self.in_spreadsheet else f"{self.file}, reply {self.position + 1}"
        return self.reply.case or place


class Labels:
    """Everything under evals/_labels, as it stands now. Replies are in the order in which they were collected."""

    def __init__(self, root: Path, is_withheld: Callable[[str], bool] = lambda case: False) -> None:
        """Whatever will show a reply or its case's name must come through `Labels.to_show`."""
        self._in_order = [
            SheetEntry(reply.id, file, index, reply)
            for file in _files(root, LABELS, ".yaml", ".yml", *TABLES)
            for index, reply in _read(root, file).items()
        ]
        self.entries: dict[str, list[SheetEntry]] = {}
        """By the id of the reply, which has an entry for each label and for each blank."""
        for entry in self._in_order:
            self.entries.setdefault(entry.id, []).append(entry)
        self.replies = {id: entries[-1].reply for id, entries in self.entries.items()}
        self.withheld = {entry.id for entry in self._in_order if is_withheld(entry.reply.case)}
        """The replies whose labels count, but which are neither shown nor named."""
        self.judgements: dict[JudgePolicy, dict[str, Judgement]] = {}
        self.drawn: Counter[str] = Counter()
        """How often each reply was drawn at random."""
        for file in _files(root, JUDGED, ".json"):
            judged = decode_stored(read_bytes(root / file, file), _JudgementsFile, FORMAT, file)
            self.judgements.setdefault(judged.judge, {}).update(judged.scores)
            self.drawn.update(judged.random)

    @classmethod
    def to_show(cls, project: Project) -> "Labels":
        """Read the labels, and withhold the replies to cases that were held out after they were collected."""
        return cls(project.root, project.withholds)

    def by_reply(self, by: Labeller) -> dict[str, list[SheetEntry]]:
        """Return each labelled reply's labels, one for each author. Of an author's two, the later counts."""
        found: dict[str, dict[tuple[str, str], SheetEntry]] = {}
        for entry in self._in_order:
            if entry.reply.score is not None and entry.reply.by == by:
                found.setdefault(entry.id, {})[entry.reply.author.key] = entry
        return {id: list(by_author.values()) for id, by_author in found.items()}

    def labelled(self, by: Labeller = "person") -> dict[str, JudgedReply]:
        """Return the labelled replies by id. One with several authors has the median of their scores."""
        return {id: _joined(entries).reply for id, entries in self.by_reply(by).items()}

    def entry_for(self, id: str, author: Author) -> SheetEntry | None:
        """Find where an author's label for a reply is, or else the blank that it would fill."""
        blanks = [entry for entry in self.entries[id] if entry.reply.score is None]
        own = [entry for entry in self.entries[id] if entry not in blanks and entry.reply.author.key == author.key]
        return next(reversed(own or blanks), None)

    def label_for(self, id: str, author: Author) -> Label:
        """Return what an author is shown of a reply's labels: their own, or else the note in its blank."""
        entry = self.entry_for(id, author)
        return entry.reply.label if entry else Label()

    def waiting(self) -> dict[str, JudgedReply]:
        """Return the replies that have a blank and no person's label, by id. They do not hold the judge's scores."""
        left_out = self.by_reply("person").keys() | self.withheld
        blanks = (entry for entry in self._in_order if entry.reply.score is None)
        return {entry.id: entry.reply for entry in blanks if entry.id not in left_out}

    def open_to(self, author: Author, *, second_opinions: bool = False) -> dict[str, JudgedReply]:
        """Return the replies that wait for an author, with `second_opinions` also those that others have labelled.

        None of them holds another's label.
        """
        ids = [id for id in self.replies if id not in self.withheld] if second_opinions else self.waiting()
        shown = {id: self.label_for(id, author) for id in ids}
        return {id: self.replies[id].labelled(label, author) for id, label in shown.items() if label.score is None}

    def pairs(self, policy: JudgePolicy, by: Labeller = "person") -> list[ScorePair]:
        """Pair each labelled reply's score with this judge's, where there is one."""
        judgements = self.judgements.get(policy, {})
        pairs = []
        for id, entries in self.by_reply(by).items():
            entry, judged = _joined(entries), judgements.get(id)
            label = entry.reply.label
            if not judged or label.score is None:
                continue
            if id in self.withheld:
                pairs.append(ScorePair(label.score, judged.score, _WITHHELD, id))
            else:
                pairs.append(ScorePair(label.score, judged.score, entry.name, id, label.note, judged.reason))
        return pairs


def _joined(entries: list[SheetEntry]) -> SheetEntry:
    """Make one label of several authors', so that a reply counts once however many have labelled it."""
    if len(entries) == 1:
        return entries[0]
    replies = [entry.reply for entry in entries]
    score = median(reply.score or 0 for reply in replies)
    note = "; ".join(
        f"{reply.author} gave {reply.score:g}{f': {reply.note}' if reply.note else ''}" for reply in replies
    )
    return entries[-1]._replace(reply=structs.replace(replies[-1], score=score, note=note, name=None))


def write_sheet(root: Path, replies: list[JudgedReply]) -> Path:
    """Write replies to a new sheet, and return its path."""
    file = f"{LABELS}/{_new_name()}.yaml"
    text = sheet_text(replies)
    parse_sheet(text, file)  # a sheet that cannot be read would stop every run
    write_whole(root / file, text.encode())
    return root / file


def write_judgements(root: Path, policy: JudgePolicy, scores: dict[str, Judgement], random: list[str]) -> None:
    """Write a judge's scores to a new file. `random` has the ids of the replies that were drawn at random."""
    content = msgspec.json.encode(_JudgementsFile(judge=policy, scores=scores, random=random))
    write_whole(root / JUDGED / f"{_new_name()}-v{policy.version}.json", content + b"\n")


def _new_name() -> str:
    now = datetime.now(UTC)
    return f"{now:%Y-%m-%d-%H%M%S}{now.microsecond // 1000:03}-{os.urandom(2).hex()}"


def _read(root: Path, file: str) -> dict[int, JudgedReply]:
    """Read a file's replies, by their row in a spreadsheet or their index in a YAML sheet's list."""
    if file.lower().endswith(TABLES):
        return _read_table(root / file, file)
    return dict(enumerate(parse_sheet(read_text(root / file, file), file)))


def _files(root: Path, folder: str, *suffixes: str) -> list[str]:
    """List a folder's files, without the lock files that editors and Excel keep beside an open one."""
    paths = (path for path in (root / folder).glob("[!.~]*") if path.suffix.lower() in suffixes)
    # Oldest first. A sheet with no date in front must not pass for the latest for ever.
    return [f"{folder}/{path.name}" for path in sorted(paths, key=lambda path: (path.name[0].isdigit(), path.name))]


def _read_table(path: Path, file: str) -> dict[int, JudgedReply]:
    """Read the rows of a spreadsheet that have a score, by their number."""
    sheet = read_sheet(path, _TABLE_COLUMNS, file, known=_TABLE_COLUMNS)
    replies = {}
    for row in sheet.rows:
        if not row.cells["score"]:
            continue
        cells, score = row.cells, sheet.number(row, "score")
        by, criteria = _LABELLERS.get(cells["by"].lower()), cell_lines(cells["criteria"])
        if not 0 <= score <= 1:
            raise SetupError.of(f"The score is {cells['score']}.", "Give a number from 0 to 1.", file, row.number)
        if not by:
            fix = 'Put "person" or "model" under by.'
            raise SetupError.of("The label does not say who made it.", fix, file, row.number)
        if not criteria:
            raise SetupError.of("The reply has no criteria.", "Give them, one a line.", file, row.number)
        replies[row.number] = JudgedReply(
            case=cells.get("case", ""),
            input=cells["input"],
            reference=cells.get("reference") or None,
            reply=cells["reply"],
            criteria=criteria,
            score=score,
            note=cells.get("note") or None,
            by=by,
            name=cells.get("name") or None,
        )
    return replies
