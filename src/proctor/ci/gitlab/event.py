"""Reads what started a GitLab CI job, from its predefined variables."""

import os

from msgspec import structs

from proctor.ci.event import Event, branch_event, branch_refs
from proctor.project.ci_settings import Trigger

_BRANCH_TRIGGERS: dict[str, Trigger] = {"push": "push", "schedule": "schedule"}
_PROTECTED_VARIABLES = 'A merge request gets no protected variable. If a key is one, clear its "Protect variable".'


def _variable(name: str) -> str:
    return os.environ.get(name, "")


def read_event(main_branch: str | None) -> Event:
    # An "internal" project is open to all who can sign in.
    return structs.replace(_event(main_branch), is_private=_variable("CI_PROJECT_VISIBILITY") == "private")


def _event(main_branch: str | None) -> Event:
    url, source = _variable("CI_JOB_URL"), _variable("CI_PIPELINE_SOURCE")
    if _variable("CI_MERGE_REQUEST_IID").isdecimal():
        return _merge_request_event(url)
    if source == "push" and _variable("CI_COMMIT_TAG"):
        return Event(forge="gitlab", trigger="release", url=url)
    return branch_event(
        "gitlab",
        _BRANCH_TRIGGERS.get(source, "manual"),
        branch=_variable("CI_COMMIT_REF_NAME") or _variable("CI_COMMIT_BRANCH"),
        main=main_branch or _variable("CI_DEFAULT_BRANCH"),
        before=_variable("CI_COMMIT_BEFORE_SHA"),
        url=url,
    )


def _merge_request_event(url: str) -> Event:
    # The first is set only when the pipeline runs on a merge result, and is then the right one.
    base = _variable("CI_MERGE_REQUEST_TARGET_BRANCH_SHA") or _variable("CI_MERGE_REQUEST_DIFF_BASE_SHA")
    return Event(
        forge="gitlab",
        trigger="merge_group" if _variable("CI_MERGE_REQUEST_EVENT_TYPE") == "merge_train" else "pull_request",
        bases=(base, *branch_refs(_variable("CI_MERGE_REQUEST_TARGET_BRANCH_NAME"))),
        head=_variable("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA") or _variable("CI_COMMIT_SHA"),
        number=int(_variable("CI_MERGE_REQUEST_IID")),
        labels=frozenset(_variable("CI_MERGE_REQUEST_LABELS").casefold().split(",")),
        without_secrets=_variable("CI_MERGE_REQUEST_SOURCE_PROJECT_ID") != _variable("CI_MERGE_REQUEST_PROJECT_ID"),
        keys_advice=_PROTECTED_VARIABLES,
        off_main=True,
        url=url,
    )
