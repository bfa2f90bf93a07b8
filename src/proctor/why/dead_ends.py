"""Saying why some cases were not put down to an edit, and what it would take."""

from collections.abc import Collection, Iterable

from proctor.checkouts.dependencies import dependency_files
from proctor.results.causes import Place, Unexplained
from proctor.text.wording import counted, join
from proctor.why.change import Change
from proctor.why.commits import Step
from proctor.why.inquiry import DeadEnd
from proctor.why.lab import CannotRun, OverBudget
from proctor.why.symptoms import Symptom

_BUILT = "If the agent runs built files that git ignores, give `setup` under [gate], so that each version is built."
_AGAIN = "The harm is too seldom for these trials, or the run was red by chance. `proctor why --fresh` draws new ones."


def _names(symptoms: Iterable[Symptom]) -> list[str]:
    return sorted({symptom.name for symptom in symptoms})


def _packages(changed: Collection[str]) -> str:
    if files := dependency_files(changed):
        return f"Every version runs on the installed packages. Try those from before {join(files)} changed."
    return ""


def _not_reproduced(dead_end: DeadEnd) -> Unexplained:
    hunt = dead_end.hunt
    failed = len(hunt.failures) + hunt.same_on_the_base
    message = f"They failed in {failed} of {counted(max(hunt.live_trials, failed), 'new trial')}"
    message += ", and later trials pointed to no edit." if hunt.failures else "."
    return Unexplained(_names(dead_end.symptoms), "not-reproduced", message, _AGAIN)


def _as_bad(dead_end: DeadEnd, version: str) -> str:
    if seen := dead_end.on_base:
        return f"{version} failed {seen.failures:.0f} of {counted(int(sum(seen)), 'trial')} just now."
    if dead_end.hunt.failures:
        return f"{version} fails as well, in trials made just now."
    trials = counted(dead_end.hunt.same_on_the_base, "new trial")
    return f"In {trials} that failed, {version[0].lower()}{version[1:]} makes the same requests and fails the same way."


def in_a_change(dead_end: DeadEnd, change: Change, step: Step | None) -> Unexplained:
    cases = _names(dead_end.symptoms)
    if harm := dead_end.suspect:
        message = "The search points to an edit, but fresh pairs do not bear it out."
        message += f" {harm.last_tried}" if harm.last_tried.count else " The agent does not run without it."
        found = Unexplained(cases, "unconfirmed", message, _AGAIN, list(change.places(tuple(harm.edits))))
    elif dead_end.reason == "base-as-bad":
        next_step = _packages(change.files) or f"Gate again, in case the provider or a service had a bad day. {_BUILT}"
        found = Unexplained(cases, "base-as-bad", _as_bad(dead_end, "The code without these edits"), next_step)
    else:
        found = _not_reproduced(dead_end)
    if step:
        found.message = f"They seem to have begun to fail at commit {step.commit.hash[:7]}. {found.message}"
    return found


def among_commits(dead_end: DeadEnd, good: str, changed: Collection[str]) -> Unexplained:
    if dead_end.reason != "base-as-bad":
        return _not_reproduced(dead_end)
    cases, message = _names(dead_end.symptoms), _as_bad(dead_end, f"The last good commit, {good[:7]},")
    if packages := _packages(changed):
        return Unexplained(cases, "base-as-bad", message, packages)
    return Unexplained(cases, "provider-moved", message, _BUILT if changed else "")


def stopped(symptoms: Iterable[Symptom], stop: Exception, suspects: list[Place]) -> Unexplained:
    if isinstance(stop, CannotRun):
        message = f"A copy of the red code cannot be run: {stop}"
        return Unexplained(_names(symptoms), "cannot-run", message, "Mend that, and run `proctor why` again.")
    more = "Each run has a budget of its own, so run" if isinstance(stop, OverBudget) else "Run"
    next_step = f"{more} `proctor why` again to go on. It keeps the trials that it has made."
    return Unexplained(_names(symptoms), "stopped", str(stop), next_step, suspects)


def new_cases(names: list[str]) -> Unexplained:
    message = "They are new, so no earlier version is known to pass them."
    return Unexplained(names, "new-cases", message, "To search all the same, name them: `proctor why CASE`.")
