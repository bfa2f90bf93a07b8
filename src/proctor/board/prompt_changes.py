"""Which prompts differ between two runs, also where an agent or its file was renamed."""

from collections.abc import Sequence

from msgspec import Struct

from proctor.board.catalog import RunEntry
from proctor.results.run import PromptVersion


class ChangedPrompt(Struct):
    """One side is None for a prompt that was added or taken away."""

    old: PromptVersion | None
    new: PromptVersion | None

    @property
    def name(self) -> str:
        return " → ".join(dict.fromkeys(version.file or "the prompt" for version in (self.old, self.new) if version))


def _agents(entry: RunEntry, suite: str) -> list[str]:
    return next(totals.result.agents for totals in entry.suites if totals.result.name == suite)


def _prompts(entry: RunEntry, other: RunEntry, suite: str) -> dict[str, PromptVersion]:
    """A record may not say which agents a suite ran. Then the other run's stand in, or else all."""
    agents = _agents(entry, suite) or _agents(other, suite) or entry.run.prompts
    return {agent: version for agent, version in entry.run.prompts.items() if agent in agents}


def _changes_in(before: dict[str, PromptVersion], after: dict[str, PromptVersion]) -> list[ChangedPrompt]:
    """Pair one suite's prompts by their agent, then by their file, and then in the order of what is left."""
    pairs = [ChangedPrompt(before[agent], version) for agent, version in after.items() if agent in before]
    gone = [version for agent, version in before.items() if agent not in after]
    files = {version.file for version in gone}
    come = sorted((after[agent] for agent in after if agent not in before), key=lambda new: new.file not in files)
    for new in come:
        old = next((old for old in gone if old.file == new.file), gone[0] if gone else None)
        pairs.append(ChangedPrompt(old, new))
        if old:
            gone.remove(old)
    pairs += [ChangedPrompt(old, None) for old in gone]
    return [pair for pair in pairs if not (pair.old and pair.new and pair.old.hash == pair.new.hash)]


def changed_prompts(first: RunEntry, second: RunEntry, suites: Sequence[str]) -> list[ChangedPrompt]:
    """Of the agents that these suites run, which both runs must have."""
    sides = ((_prompts(first, second, suite), _prompts(second, first, suite)) for suite in suites)
    changes = (one for before, after in sides for one in _changes_in(before, after))
    return list({(one.old, one.new): one for one in changes}.values())
