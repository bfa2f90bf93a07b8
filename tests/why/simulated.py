"""The search on a simulated agent whose prompt has a rule on each line, with no processes and no model."""

import asyncio
import random
from dataclasses import dataclass

from proctor.models.answers.playback import TapeAccount
from proctor.results.trial import Outcome
from proctor.stats.harm import Counts
from proctor.why.edits import ChangedFile
from proctor.why.inquiry import Inquiry
from proctor.why.lab import Draw
from proctor.why.symptoms import Symptom
from proctor.why.trials import Trials


class Prompt:
    """Stands in for a `Change`. A version is the set of the lines that are edited in it."""

    class repository:
        prefix = ""

    def __init__(self, lines):
        old, new = ([b"%s %d\n" % (word, line) for line in range(lines)] for word in (b"old", b"new"))
        self.files = {"prompt.md": ChangedFile("prompt.md", "prompt.md", old, new)}
        self.edits = self.files["prompt.md"].edits

    def without(self, undone):
        return frozenset(edit.new.start for edit in self.edits) - {edit.new.start for edit in undone}

    def in_order(self, edits):
        return sorted(edits, key=self.edits.index)

    def places(self, part):
        return []


@dataclass
class Agent:
    """Stands in for the `Lab`. A version is harmed if it has all the lines of any of the `harms`."""

    harms: list[set[int]]
    harmed_rate: float
    slip_rates: dict[str, float]
    rng: random.Random
    trials: int = 0

    def fails(self, version, key):
        is_harmed = any(harm <= version for harm in self.harms)
        return self.rng.random() < self.slip_rates[key] or (is_harmed and self.rng.random() < self.harmed_rate)

    async def draw(self, version, starts, **_):
        self.trials += len(starts)
        failed, passed = Outcome("failed", 0.0, failed_checks=("contains",)), Outcome("passed", 1.0)
        return [Draw(failed if self.fails(version, start.key) else passed, TapeAccount()) for start in starts]

    async def ready(self, version, keys):
        pass


def search(seed, lines, harms, harmed_rate, cases=6):
    """Return the lines that are named, and the trials that it took. Some of the cases are flaky, and a few hard."""
    rng = random.Random(seed)
    slip_rates = {f"s/{case}": rng.choices([0.005, 0.1, 0.35], [7, 2, 1])[0] for case in range(cases)}
    agent, prompt = Agent(harms, harmed_rate, slip_rates, rng), Prompt(lines)

    def counts(version, key, trials):
        failures = sum(agent.fails(version, key) for _ in range(trials))
        return Counts(failures, trials - failures)

    def symptom(key):
        before, now = counts(frozenset(), key, 7), counts(prompt.without(()), key, 4)
        return Symptom(key, False, None, False, None, frozenset(), set(), before, now)

    inquiry = Inquiry(Trials(agent), prompt, lambda _: None)
    asyncio.run(inquiry.explain(sorted(map(symptom, slip_rates), key=lambda one: one.contrast, reverse=True)))
    return {edit.new.start for harm in inquiry.harms for edit in harm.edits}, agent.trials
