"""Describes what started this CI job, in the same terms for every forge."""

import os

from msgspec import Struct

from proctor.ci.forge import current_forge
from proctor.project.ci_settings import Trigger


class Event(Struct, frozen=True, kw_only=True):
    """A pull request, a push, a schedule or whatever else started a CI job."""

    forge: str
    """A key of `FORGES`."""
    trigger: Trigger
    bases: tuple[str, ...] = ()
    """Names for what the change is built on, the best first. There are none when there is no change."""
    head: str = ""
    """The tip of a pull request's branch, which CI may have merged with the base."""
    number: int | None = None
    """The pull request's number."""
    labels: frozenset[str] = frozenset()
    """All that the pull request has now, case-folded."""
    label_starts_a_run: bool = False
    """Adding a label to the pull request runs CI again. Otherwise someone must start a new pipeline."""
    without_secrets: bool = False
    """The change is from a fork or from Dependabot, so the job does not get the repository's secrets."""
    is_dependabots: bool = False
    """The job gets Dependabot's own secrets, if there are any."""
    keys_advice: str = ""
    """What to check on the forge when the job lacks a key that the repository has."""
    off_main: bool = False
    """The commit is not on the main branch, so it must not become a baseline."""
    is_private: bool = False
    """The forge says that the repository is private. False too where it does not say."""
    url: str = ""
    """The page of this CI run."""


def current_event(main_branch: str | None = None) -> Event | None:
    """Return what started this job: None in a terminal, and in the CI of a forge that Proctor does not know.

    Give `main_branch` from [ci] wherever `bases` or `off_main` is read.
    """
    forge = current_forge()
    return forge.read_event(main_branch) if forge else None


def in_ci() -> bool:
    """Tell whether this is a CI job of any kind."""
    return os.environ.get("CI", "").lower() not in ("", "0", "false") or current_forge() is not None


def branch_refs(branch: str) -> tuple[str, ...]:
    """List the refs under which a clone may have a branch: the remote's, then the local one."""
    branch = branch.removeprefix("refs/heads/")
    return (f"refs/remotes/origin/{branch}", f"refs/heads/{branch}") if branch else ()


def branch_event(forge: str, trigger: Trigger, *, branch: str, main: str, before: str, url: str) -> Event:
    """Describe a push, a schedule or a manual run on `branch`. `before` is the branch's tip before a push."""
    if main and branch and branch != main:
        return Event(forge=forge, trigger=trigger, bases=branch_refs(main), off_main=True, url=url)
    has_base = trigger == "push" and set(before) != {"0"}  # zeros mark a branch's first push
    return Event(forge=forge, trigger=trigger, bases=(before,) if has_base else (), url=url)
