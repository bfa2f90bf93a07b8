"""The [lanes] and [ci] tables of proctor.toml: which suites run when."""

from typing import Annotated, Literal

from msgspec import Meta

from proctor.files.strict import Strict

Trigger = Literal["pull_request", "merge_group", "push", "schedule", "manual", "release"]
BEFORE_MERGE: frozenset[Trigger] = frozenset({"pull_request", "merge_group"})
ON_A_CHANGE: frozenset[Trigger] = BEFORE_MERGE | {"push"}
"""The triggers that have a change to look at. On the others a lane always runs."""


class Lane(Strict, frozen=True, kw_only=True):
    on: Annotated[list[Trigger], Meta(description="When it runs.")]
    suites: Annotated[list[str], Meta(description='Suite names; "smoke" is every case marked smoke.')]
    cron: Annotated[str | None, Meta(description="The schedule, as five fields, in UTC.")] = None
    label: Annotated[str | None, Meta(description="A pull request is evaluated only while it has this label.")] = None
    watch: Annotated[list[str] | None, Meta(description="The paths that make a change relevant; all by default.")] = (
        None
    )
    record: Annotated[bool, Meta(description="Write each run to the history, as a baseline.")] = False
    strict: Annotated[bool, Meta(description="Fail if any trial fails a hard check.")] = False
    advisory: Annotated[bool, Meta(description="Report the verdict, and never block.")] = False
    external: Annotated[bool, Meta(description="A script or another CI runs it, where lint cannot see.")] = False


class CiSettings(Strict, frozen=True, kw_only=True):
    data_branch: Annotated[str, Meta(description="Where CI keeps recorded runs.")] = "proctor-data"
    main_branch: Annotated[str | None, Meta(description="What changes merge into; git is asked by default.")] = None
    release_tags: Annotated[str, Meta(description="The tags that start a release lane, as a glob.")] = "v*"
    keep_answers: Annotated[
        Literal["if-private", "always", "never"],
        Meta(description="When CI keeps main's answers in its cache, where any pull request can read them."),
    ] = "if-private"
