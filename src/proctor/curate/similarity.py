"""Telling that two inputs say the same, apart from numbers, punctuation and a few letters."""

import re
from collections import Counter, defaultdict
from itertools import chain

from proctor.checks.text import fold, leaves
from proctor.project.project import Project

NEAR = 0.8
"""The share of their three-letter runs that near-duplicates have in common."""


def _plain(text: str) -> str:
    folded = fold(text)
    return " ".join(re.sub(r"\d+", "0", re.sub(r"[^\w\s]", "", folded)).split()) or folded


def _runs(plain: str) -> frozenset[str]:
    padded = f" {plain} "
    return frozenset(padded[at : at + 3] for at in range(len(plain) or 1))


class SeenInputs:
    def __init__(self) -> None:
        self._exact: dict[str, str] = {}
        self._runs: list[tuple[str, frozenset[str]]] = []
        self._holders: dict[str, list[int]] = defaultdict(list)

    @classmethod
    def of(cls, project: Project) -> "SeenInputs":
        """Those of the project's cases."""
        seen = cls()
        for selection in project.selections.values():
            case = selection.case
            if inputs := [turn.input for turn in case.turns] if case.turns else case.input:
                seen.add("\n".join(leaves([inputs, case.files])), selection.name)
        return seen

    def add(self, text: str, name: str) -> None:
        if (plain := _plain(text)) not in self._exact:
            self._exact[plain] = name
            for run in (runs := _runs(plain)):
                self._holders[run].append(len(self._runs))
            self._runs.append((name, runs))

    def like(self, text: str) -> str | None:
        """The name of an earlier input that `text` nearly repeats."""
        if (plain := _plain(text)) in self._exact:
            return self._exact[plain]
        runs = _runs(plain)
        # A near-duplicate lacks only so many of these runs, so it must hold several of the rarest.
        may_lack = int(len(runs) * (1 - NEAR) + 1e-9)
        rarest = sorted((self._holders.get(run, ()) for run in runs), key=len)[: may_lack + 5]
        held = Counter(chain.from_iterable(rarest))
        for index in sorted(index for index, count in held.items() if count >= len(rarest) - may_lack):
            name, other = self._runs[index]
            shared = len(runs & other)
            if shared >= NEAR * (len(runs) + len(other) - shared):
                return name
        return None
