"""Reads what started a GitHub Actions job, from its variables and its event payload."""

import os
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from proctor.ci.event import Event, branch_event, branch_refs
from proctor.errors import SetupError
from proctor.files.documents import parse_json
from proctor.files.io import read_text

_FOR_DEPENDABOT = "Dependabot gets only its own secrets. Add the keys there once, under the same names."


class _PayloadRepository(Struct, frozen=True):
    full_name: str = ""
    fork: bool = False
    private: bool = False
    default_branch: str = ""


class _Branch(Struct, frozen=True):
    ref: str = ""
    sha: str = ""
    repo: _PayloadRepository = _PayloadRepository()


class _PullRequestLabel(Struct, frozen=True):
    name: str = ""


class _PullRequest(Struct, frozen=True):
    number: int | str = 0
    base: _Branch = _Branch()
    head: _Branch = _Branch()
    labels: tuple[_PullRequestLabel, ...] = ()


class _MergeGroup(Struct, frozen=True):
    base_sha: str = ""
    base_ref: str = ""


class _EventPayload(Struct, frozen=True):
    """The fields that Proctor uses of the file at GITHUB_EVENT_PATH. Each kind of event has only some."""

    ref: str = ""
    before: str = ""
    number: int | str = 0
    repository: _PayloadRepository = _PayloadRepository()
    pull_request: _PullRequest | None = None
    merge_group: _MergeGroup = _MergeGroup()


def read_event(main_branch: str | None) -> Event:
    payload = _read_payload()
    return structs.replace(_event_of(payload, main_branch), is_private=payload.repository.private)


def _event_of(payload: _EventPayload, main_branch: str | None) -> Event:
    name, url = os.environ.get("GITHUB_EVENT_NAME", ""), _run_url()
    ref = os.environ.get("GITHUB_REF") or payload.ref
    if name.startswith("pull_request") or payload.pull_request or ref.startswith("refs/pull/"):
        return _pull_request_event(payload, ref, url)
    if name == "merge_group":
        # base_sha may be an earlier entry of the queue. That one may have failed, and be carried in if this one passes.
        target = branch_refs(payload.merge_group.base_ref)
        bases = (*target[:1], payload.merge_group.base_sha, *target[1:])
        return Event(forge="github", trigger="merge_group", bases=bases, off_main=True, url=url)
    if name == "release" or (name == "push" and ref.startswith("refs/tags/")):
        return Event(forge="github", trigger="release", url=url)
    if name == "schedule":  # it always starts on the default branch, and its job checks the main one out
        return Event(forge="github", trigger="schedule", url=url)
    return branch_event(
        "github",
        "push" if name == "push" else "manual",
        branch=ref.removeprefix("refs/heads/"),
        main=main_branch or payload.repository.default_branch,
        before=payload.before,
        url=url,
    )


def _pull_request_event(payload: _EventPayload, ref: str, url: str) -> Event:
    request = payload.pull_request or _PullRequest()
    target = branch_refs(request.base.ref or os.environ.get("GITHUB_BASE_REF", ""))
    number = str(request.number or payload.number or ref.removeprefix("refs/pull/").split("/")[0])
    source, home = request.head.repo.full_name, request.base.repo.full_name
    is_fork = source != home if source and home else request.head.repo.fork
    is_dependabots = not is_fork and os.environ.get("GITHUB_ACTOR") == "dependabot[bot]"
    return Event(
        forge="github",
        trigger="pull_request",
        bases=(*target[:1], request.base.sha, *target[1:]),  # the remote branch, the commit, the local branch
        head=request.head.sha,
        number=int(number) if number.isdecimal() else None,
        labels=frozenset(label.name.casefold() for label in request.labels),
        label_starts_a_run=True,
        without_secrets=is_fork or is_dependabots,
        is_dependabots=is_dependabots,
        keys_advice=_FOR_DEPENDABOT if is_dependabots else "",
        off_main=True,
        url=url,
    )


def _read_payload() -> _EventPayload:
    path = os.environ.get("GITHUB_EVENT_PATH")
    data = parse_json(read_text(Path(path)), path) if path else None
    if not isinstance(data, dict):
        return _EventPayload()
    try:
        return msgspec.convert(_without_nulls(data), _EventPayload)
    except msgspec.ValidationError as error:
        raise SetupError.of(f"This is not an event of GitHub's: {error}.", file=path or "") from None


def _without_nulls(data: dict[str, object]) -> dict[str, object]:
    """Drop each null, so that its field takes the default. A deleted fork's `repo` is null, for one."""
    return {
        key: _without_nulls(value) if isinstance(value, dict) else value
        for key, value in data.items()
        if value is not None
    }


def _run_url() -> str:
    server, repository, run = map(os.environ.get, ("GITHUB_SERVER_URL", "GITHUB_REPOSITORY", "GITHUB_RUN_ID"))
    return f"{server}/{repository}/actions/runs/{run}" if server and repository and run else ""
