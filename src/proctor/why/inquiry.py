"""Explaining cases by the edits of one change: find a harm, see what still fails without it, and confirm each edit."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from proctor.files.layout import EVALS
from proctor.results.causes import Pairs, Reason
from proctor.stats.harm import Counts, PairedBet
from proctor.text.wording import join
from proctor.why.change import Change, Version
from proctor.why.edits import Edit, Part
from proctor.why.lab import CannotRun
from proctor.why.narrowing import Found, Narrowing, edits_of
from proctor.why.parts import by_hunk, by_line, by_what_they_need
from proctor.why.symptoms import Symptom
from proctor.why.trials import Failure, Hunt, Trials

_MOST_UNCONFIRMED = 4
_SEARCHES = 2


class Confirmed(NamedTuple):
    part: Part
    evidence: Pairs


@dataclass(eq=False)
class Harm:
    """Edits that make some cases fail together, and the trials that show it."""

    guesses: list[list[Part]]
    """The same edits in ever larger parts. The first list in which any part is confirmed is the answer."""
    failures: list[Failure]
    symptoms: list[Symptom]
    confirmed: list[Confirmed] = field(default_factory=list)
    last_tried: Pairs = field(default_factory=Pairs)
    was_hidden: bool = False
    """Its pairs were given up because the cases often failed without it too."""

    @property
    def edits(self) -> frozenset[Edit]:
        return edits_of([one.part for one in self.confirmed] or self.guesses[0])


class DeadEnd(NamedTuple):
    """Why some cases were not explained."""

    symptoms: Sequence[Symptom]
    reason: Reason
    hunt: Hunt
    suspect: Harm | None = None
    on_base: Counts | None = None
    """The base's own trials, where those show it to be as bad."""


class Inquiry:
    def __init__(self, trials: Trials, change: Change, tell: Callable[[str], None]) -> None:
        self.change = change
        self.harms: list[Harm] = []
        """Those that are confirmed, and after a stop, those that were yet to be."""
        self._trials, self._tell = trials, tell
        self._set_back: frozenset[Edit] = frozenset()

    def _without(self, edits: Iterable[Edit] = ()) -> Version:
        return self.change.without(self._set_back.union(edits))

    def _choose_cases(self, symptoms: Sequence[Symptom]) -> None:
        """Where it is the base's version of a case that fails, every version gets the base's suites."""
        suites = f"{self.change.repository.prefix}{EVALS}/"
        in_suites = (edit for edit in self.change.edits if edit.file.startswith(suites))
        self._set_back = frozenset(in_suites if symptoms[0].by_base_checks else ())

    async def not_yet_explained(self, symptoms: Sequence[Symptom]) -> list[Symptom]:
        """Put down to each known harm the cases that pass without it, and return the others."""
        self._choose_cases(symptoms)
        left = list(symptoms)
        choices = [[harm] for harm in self.harms] + ([self.harms] if len(self.harms) > 1 else [])
        for harms in choices:
            failing = await self._still_failing(harms, left) if left else []
            for harm in harms:
                harm.symptoms += [symptom for symptom in left if symptom not in failing]
            left = failing
        return left

    async def _still_failing(self, harms: Iterable[Harm], symptoms: list[Symptom]) -> list[Symptom]:
        try:
            return await self._trials.still_failing(self._without(_edits_of(harms)), symptoms)
        except CannotRun:
            return symptoms

    async def explain(self, symptoms: Sequence[Symptom]) -> DeadEnd | None:
        """Add the harms behind these cases. Each search starts from the change without those found before it."""
        self._choose_cases(symptoms)
        known, left, dead_end = len(self.harms), list(symptoms), None
        while left:
            found = await self._find_harm(left)
            if isinstance(found, DeadEnd):
                dead_end = found
                break
            self.harms.append(found)
            await self._confirm(found, may_be_hidden=True)
            failing = await self._still_failing(self.harms, left)
            shown_in = {failure.symptom for failure in found.failures}
            found.symptoms = [symptom for symptom in left if symptom in shown_in or symptom not in failing]
            left = failing
            unconfirmed = sum(not harm.confirmed for harm in self.harms)
            if unconfirmed >= _MOST_UNCONFIRMED or not await self._runs(_edits_of(self.harms), found.failures):
                break
        # Two harms may each be enough, so that undoing the first showed nothing while the second was there.
        for harm in [harm for harm in self.harms[known:] if not harm.confirmed]:
            if harm.was_hidden:
                await self._confirm(harm, may_be_hidden=False)
            if not harm.confirmed:
                self.harms.remove(harm)
                if not (dead_end and dead_end.reason == "base-as-bad"):
                    dead_end = DeadEnd(harm.symptoms, "unconfirmed", Hunt(harm.failures, 0, 0), harm)
        explained = {symptom for harm in self.harms for symptom in harm.symptoms}
        unexplained = [symptom for symptom in symptoms if symptom not in explained]
        return dead_end._replace(symptoms=unexplained) if dead_end and unexplained else None

    async def _find_harm(self, symptoms: list[Symptom]) -> Harm | DeadEnd:
        undone = self._set_back | _edits_of(self.harms)
        version, base = self.change.without(undone), self.change.without(self.change.edits)
        parts = by_what_they_need(self.change, [edit for edit in self.change.edits if edit not in undone])
        # A search that loses the harm may have been given slips of the model, and so cleared the cause.
        for _ in range(_SEARCHES):
            hunt = await self._trials.hunt(version, base, symptoms, is_red=not self.harms)
            if not hunt.failures:
                return DeadEnd(symptoms, "base-as-bad" if hunt.is_often_the_same else "not-reproduced", hunt)
            found = await self._narrowing(undone, hunt.failures).harmful(parts)
            if found and found.parts:
                return Harm(await self._finer_guesses(found, undone), found.failures, [])
        return DeadEnd(symptoms, "base-as-bad" if found else "not-reproduced", hunt)

    def _narrowing(self, undone: frozenset[Edit], failures: list[Failure]) -> Narrowing:
        return Narrowing(self._trials, self.change, undone, failures, self._tell)

    async def _runs(self, undone: Iterable[Edit], failures: list[Failure]) -> bool:
        return await self._trials.runs(self._without(undone), failures)

    async def _finer_guesses(self, found: Found, undone: frozenset[Edit]) -> list[list[Part]]:
        """Search within the parts that were found, by hunk and then by line. The finest result comes first."""
        guesses = [found.parts]
        for cut in (by_hunk, by_line):
            pieces = cut(self.change.in_order(edits_of(guesses[0])))
            if len(pieces) > len(guesses[0]):
                finer = await self._narrowing(undone, found.failures).harmful(pieces)
                guesses[:0] = [finer.parts] if finer and finer.parts else []
        return [await self._as_they_can_be_undone(parts, undone, found.failures) for parts in guesses]

    async def _as_they_can_be_undone(
        self, parts: list[Part], undone: frozenset[Edit], failures: list[Failure]
    ) -> list[Part]:
        """Leave out the parts that the others only need in order to run, such as an import.

        A new file that they need may be where the harm is, so then they all stay, as one part.
        """
        if len(parts) == 1:
            return parts
        alone = [part for part in parts if await self._runs(undone | set(part), failures)]
        needs_a_new_file = any(edit.kind == "added" for part in parts if part not in alone for edit in part)
        return [tuple(edit for part in parts for edit in part)] if needs_a_new_file or not alone else alone

    async def _confirm(self, harm: Harm, *, may_be_hidden: bool) -> None:
        """The change against the change with a part undone. Other harms are undone on both sides."""
        others = _edits_of(other for other in self.harms if other is not harm)
        tried = set[frozenset[Edit]]()
        for parts in harm.guesses:
            for part in (part for part in parts if frozenset(part) not in tried):
                tried.add(frozenset(part))
                self._tell(f"Trying {self._places(part)} in fresh pairs.")
                harmed, mended = self._without(others), self._without(others | set(part))
                bet = PairedBet(gives_up_if_both_fail=may_be_hidden)
                try:
                    harm.last_tried = await self._trials.race(bet, harmed, mended, harm.failures)
                except CannotRun:
                    continue
                harm.confirmed += [Confirmed(part, harm.last_tried)] if bet.is_confirmed else []
                harm.was_hidden |= bet.both_often_fail
            if harm.confirmed:
                return

    def _places(self, part: Part) -> str:
        return join(map(str, self.change.places(part)), most=3)


def _edits_of(harms: Iterable[Harm]) -> frozenset[Edit]:
    return frozenset(edit for harm in harms for edit in harm.edits)
