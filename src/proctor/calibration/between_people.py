"""Measures how well people agree with each other, which is about the most that can be asked of a judge."""

from collections import defaultdict
from itertools import combinations

from msgspec import Struct

from proctor.calibration.agreement import Rate, ScorePair, kappa_of, rate_of
from proctor.calibration.labels import Labels


class TwoPeople(Struct, frozen=True):
    """How well two people agree on the replies that both have labelled."""

    names: tuple[str, str]
    agreement: Rate
    kappa: float | None


class Opinion(Struct, frozen=True):
    """One person's label."""

    name: str
    score: float
    note: str


class Dispute(Struct, frozen=True):
    """A reply on which people disagree."""

    name: str
    """Its case, or else its file and row."""
    id: str
    opinions: list[Opinion]


class BetweenPeople(Struct, frozen=True):
    """The agreement on the replies that more than one person has labelled."""

    agreement: Rate
    """The share of those replies on which all the labels are within 0.25."""
    pairs: list[TwoPeople]
    disputes: list[Dispute]
    """Without those on held-out cases, which count all the same."""


def between_people(labels: Labels) -> BetweenPeople | None:
    """Compare people's labels with each other. Returns None if no reply has two."""
    names: dict[tuple[str, str], str] = {}
    shared: dict[tuple[str, str], list[ScorePair]] = defaultdict(list)
    unanimous, disputes = [], []
    for id, entries in labels.by_reply("person").items():
        if len(entries) < 2:
            continue
        opinions = [
            Opinion(names.setdefault(reply.author.key, str(reply.author)), reply.score or 0, reply.label.note)
            for reply in sorted((entry.reply for entry in entries), key=lambda reply: reply.author.key)
        ]
        pairs = {(a.name, b.name): ScorePair(a.score, b.score) for a, b in combinations(opinions, 2)}
        for both, pair in pairs.items():
            shared[both].append(pair)
        unanimous.append(all(pair.agrees for pair in pairs.values()))
        if not unanimous[-1] and id not in labels.withheld:
            disputes.append(Dispute(entries[-1].name, id, opinions))
    if not (agreement := rate_of(unanimous)):
        return None
    two_by_two = [
        TwoPeople(both, rate, kappa_of(scores))
        for both, scores in sorted(shared.items())
        if (rate := rate_of([pair.agrees for pair in scores]))
    ]
    return BetweenPeople(agreement, two_by_two, disputes)
