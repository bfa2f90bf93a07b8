"""The [lanes] and [ci] tables of proctor.toml: which suites run when."""

from typing import Literal

from proctor.cases.expect import Strict

Trigger = Literal["pull_request", "merge_group", "push", "schedule", "manual", "release"]


class Lane(Strict, frozen=True, kw_only=True):
    on: list[Trigger]
    suites: list[str]
    """Suite names. "smoke" is every case marked smoke."""
    cron: str | None = None
    label: str | None = None
    """On a pull request, the lane spends model calls only while this label is on."""
    watch: list[str] | None = None
    record: bool = False
    strict: bool = False
    advisory: bool = False


class CiSettings(Strict, frozen=True, kw_only=True):
    data_branch: str = "proctor-data"
