"""The result of an ablation, and its report for a terminal."""

from typing import Literal

from msgspec import Struct

from proctor.text.display import one_line, table
from proctor.text.wording import counted, dollars, join
from proctor.transcripts.transcript import ModelUse


class AblationCost(Struct):
    """An estimate of the trials that an ablation will take."""

    sections: int
    cases: int
    least_calls: int
    calls_to_confirm: int
    """For each shortened prompt that is tried."""
    most_calls: int
    """If every test used up its reruns."""
    dollars_a_call: float | None
    """From earlier runs."""


class Effect(Struct):
    """What came of leaving something out."""

    outcome: Literal["worse", "not-worse", "undecided"]
    cases: list[str] = []
    """Those that got worse, or stayed in doubt."""
    why: str = ""
    mean: float | None = None
    tokens: int = 0
    """Saved in each model call."""
    tokens_measured: bool = False
    """By the provider's counts. Otherwise they are estimated from the length."""
    smallest_drop: float | None = None
    errored: bool = False
    """It is undecided because too many trials errored."""


class SectionResult(Struct):
    """What an ablation found about one section."""

    title: str
    without: Effect
    together: Effect | None = None
    """For one that seemed spare but stays, the shorter prompt that did not hold up without it."""


class Shortened(Struct):
    """A prompt without the sections that can go."""

    dropped: list[str]
    text: str
    effect: Effect


class Ablation(Struct, kw_only=True):
    """Which sections of a prompt matter, found by leaving each one out."""

    format: int = 1
    file: str
    hash: str
    cost: AblationCost
    mean: float | None = None
    """With the whole prompt."""
    sections: list[SectionResult]
    shortened: Shortened | None = None
    """A shorter prompt that was confirmed as a whole."""
    stopped: str | None = None
    agent_calls: int = 0
    uses: list[ModelUse] = []

    @property
    def could_not_measure(self) -> bool:
        return bool(self.stopped) or any(section.without.errored for section in self.sections)


def render_cost(cost: AblationCost) -> str:
    def calls(count: int) -> str:
        if cost.dollars_a_call is None:
            return f"{count:,}"
        return f"{count:,} ({dollars(count * cost.dollars_a_call)})"

    return (
        f"{counted(cost.sections, 'section')} on {counted(cost.cases, 'case')}. Trials: at least "
        f"{calls(cost.least_calls)}, {calls(cost.calls_to_confirm)} more to confirm a shorter prompt, "
        f"and at most {calls(cost.most_calls)} with every rerun."
    )


def _tokens(effect: Effect) -> str:
    if effect.mean is None:
        return ""
    return f"{effect.tokens:,}" if effect.tokens_measured else f"about {effect.tokens:,}"


def _row(result: Ablation, section: SectionResult) -> list[str]:
    effect = section.without
    names = join((section.together or effect).cases)
    if effect.outcome == "worse":
        finding, note = "carries the score", f"protects {names or 'no one case, but all a little'}"
    elif effect.outcome == "undecided":
        finding, note = "undecided", ": ".join(filter(None, [effect.why, names]))
    elif result.shortened and section.title in result.shortened.dropped:
        finding, note = "can go", ""
    else:
        finding, note = "keep", "seemed spare, but the shorter prompt was not confirmed"
        if names:
            note += f": {names}"
    mean = "" if effect.mean is None else f"{effect.mean:.2f}"
    return [one_line(section.title, 40), finding, mean, _tokens(effect), one_line(note)]


def render(result: Ablation) -> str:
    if result.stopped:
        headline = f"ERROR  {one_line(result.stopped, 600)}"
    elif short := result.shortened:
        count = f"{len(short.dropped)} of {len(result.sections)} sections"
        headline = f"{count} can go, which saves {_tokens(short.effect)} tokens a model call"
    else:
        headline = "No section was shown to be spare"
    rows = [["section", "finding", "mean without", "tokens", ""], *(_row(result, part) for part in result.sections)]
    lines = [headline, "", *table(rows), ""]
    if result.mean is not None:
        lines.append(f"  The whole prompt scores {result.mean:.2f}.")
    if short := result.shortened:
        lines[-1] += f" The shortened one, tried as a whole, scores {short.effect.mean:.2f}."
        drop = short.effect.smallest_drop or 1
        unseen = f"An even slip of under {drop:.2f}" if drop < 1 else "With so few cases, a slip"
        lines.append(f"  {unseen} could have gone unseen, and so could whatever no case tests.")
    costs = [use.cost for use in result.uses if use.cost is not None]
    spent = f", {dollars(sum(costs))}" if costs and len(costs) == len(result.uses) else ""
    return "\n".join([*lines, f"  {counted(result.agent_calls, 'trial')}{spent}"])
