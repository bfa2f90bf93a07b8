"""The part of a run that is committed as history, or exported: no text from a user, a model or a provider's error.

What stays is listed, so a new field is left out until it is added here. The labels in a confusion matrix stay: they
are those that the suite expects, and any other answer is counted as "(other)".
"""

import re
from functools import cache
from typing import Any, TypeVar

from msgspec import Struct, structs

from proctor.files.io import digest
from proctor.results.causes import Cause
from proctor.results.findings import Finding
from proctor.results.run import CaseResult, Run, SuiteResult
from proctor.results.spending import RouteUse
from proctor.transcripts.transcript import ModelUse

S = TypeVar("S", bound=Struct)

KEPT: dict[type[Struct], set[str]] = {
    Run: {
        "format", "id", "command", "verdict", "started", "seconds", "commit", "dirty", "lane", "route", "rescored",
        "advisory", "shard", "shard_notes", "agent_calls", "control_calls", "judge_calls", "uses", "replayed", "judge",
        "prompts", "comparison", "findings", "suites", "model_requests", "top_up", "narrowed_by", "watched",
        "causes", "sweep",
    },
    SuiteResult: {
        "name", "mean", "margin", "pass_k", "trials", "cases", "summary", "safety", "subset", "agents", "role", "route",
        "case_set", "floor", "baseline_mean", "tuned_mean", "held_out_mean", "corrected", "labels", "base_labels",
        "latency", "cost", "trial_cost", "spending", "groups",
    },
    CaseResult: {
        "id", "mean", "runs", "status", "key", "hash", "passes", "rounds", "errors", "soft", "unjudged", "judged",
        "model", "baseline", "control", "held", "acceptance", "safety", "pinned", "held_out", "kind", "is_new",
        "untouched", "tags",
        "base_rounds", "errors_weighed", "failed_base_checks_only", "asked", "answers", "checks", "tools",
        "used", "rise_accepted", "always_live", "builds_on", "answered",
    },
    Finding: {"kind", "level", "message", "cases", "suites"},
    Cause: {"file", "first_line", "last_line", "kind", "cases", "evidence", "harm", "inseparable", "commit"},
    ModelUse: {
        "role", "route", "model", "calls", "usage", "cost", "seconds", "failovers", "reused", "saved_tokens",
        "saved_cost", "vendor", "failed", "assumed_tokens", "assumed_cost",
    },
}  # fmt: skip

_MODEL_NAME = re.compile(r"[\w.:/+=-]{0,200}(?:@[\w-]{1,30})?", re.ASCII)
_STOPPED = "The run could not be measured to its end."


def without_text(run: Run) -> Run:
    return _kept(
        run,
        uses=[_kept(use, route=_model_names(use.route), model=_model_names(use.model)) for use in run.uses],
        findings=[_kept(one, message=_STOPPED if one.kind == "stopped" else one.message) for one in run.findings],
        causes=list(map(_kept, run.causes)),
        suites=[_kept(suite, cases=list(map(_kept_case, suite.cases))) for suite in run.suites],
    )


def _kept_case(case: CaseResult) -> CaseResult:
    used = [trial._replace(routes=list(map(_kept_route, trial.routes))) for trial in case.used]
    return _kept(case, model=_model_names(case.model), used=used)


def _kept_route(use: RouteUse) -> RouteUse:
    return use._replace(route=_model_names(use.route), model=_model_names(use.model))


def _kept(record: S, **changes: Any) -> S:
    return structs.replace(record, **_blanks(type(record)), **changes)


@cache
def _blanks(kind: type[Struct]) -> dict[str, Any]:
    """The default of each field that is left out."""
    return {
        field.name: field.default_factory() if callable(field.default_factory) else field.default
        for field in structs.fields(kind)
        if field.name not in KEPT[kind]
    }


@cache
def _model_names(names: str) -> str:
    """An agent may report anything as its model. What is no name becomes a hash, which still shows a change."""
    if all(map(_MODEL_NAME.fullmatch, names.split(", "))):
        return names
    return f"model-{digest(names.encode())[:8]}"
