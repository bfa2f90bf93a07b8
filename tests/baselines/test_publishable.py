import re
from datetime import UTC, datetime

import pytest
from msgspec import inspect

from proctor.baselines.publishable import KEPT, without_text
from proctor.results.findings import Finding
from proctor.results.run import CaseResult, Run, SuiteResult, TrialCounts
from proctor.results.spending import RouteUse, TrialUse
from proctor.transcripts.transcript import ModelUse

_KEPT_TEXT = """
    causes.cases causes.commit causes.file commit comparison.base findings.cases findings.message findings.suites id
    judge.hash judge.route lane narrowed_by prompts prompts.file prompts.hash rescored route shard_notes.marks
    shard_notes.suites suites.agents suites.base_labels.confusion suites.base_labels.precision
    suites.base_labels.recall suites.case_set suites.cases.answers suites.cases.asked suites.cases.builds_on
    suites.cases.checks suites.cases.hash suites.cases.id suites.cases.key suites.cases.kind suites.cases.rounds
    suites.cases.tags suites.cases.tools suites.cases.used.routes.vendor suites.groups.name suites.labels.confusion
    suites.labels.precision suites.labels.recall suites.name suites.pass_k suites.role suites.route
    suites.summary.pass_at_k suites.summary.pass_k sweep.id sweep.incomplete sweep.routes uses.role uses.vendor
"""
"""Ids, hashes, Proctor's own words, and names from the project's files or its command line."""


def published(**fields):
    return without_text(Run(id="1", command="run", verdict="error", started=datetime.now(UTC), **fields))


def test_no_field_is_left_out_of_the_history_by_oversight():
    left_out = {f"{kind.__name__}.{name}" for kind in KEPT for name in set(kind.__struct_fields__) ^ KEPT[kind]}
    of_cases = {f"CaseResult.{name}" for name in ("reason", "error", "file", "line", "spending")}
    assert left_out == {*of_cases, "Finding.detail", "Cause.diff", "Cause.subject", "Run.contrasts"}


def test_findings_keep_only_proctors_own_words():
    run = published(findings=[Finding("stopped", "error", "HTTP 401"), Finding("note", "info", "Ours.", detail="Not")])
    assert [finding.text for finding in run.findings] == ["The run could not be measured to its end.", "Ours."]


@pytest.mark.parametrize("model", ["", "gpt-5-mini, claude-haiku-4-5@20251001", "meta-llama/Llama-3.1-8B:free"])
def test_the_name_of_a_model_is_kept(model):
    assert published(uses=[ModelUse("agent", "", model)]).uses[0].model == model


@pytest.mark.parametrize("text", ["I am Ann, at 4 Elm Street", "ann@example.invalid"])
def test_other_text_in_the_place_of_a_models_name_becomes_a_hash(text):
    assert published(uses=[ModelUse("agent", "", text)]).uses[0].model.startswith("model-")


def test_what_a_case_used_keeps_no_text_in_place_of_a_model():
    used = [TrialUse(1, [RouteUse("a user's words", "a model's words", 1, 10, 5)])]
    case = CaseResult("c", 1, 1, "passed", "s/c", "", 1, "1", used=used)
    [suite] = published(suites=[SuiteResult("s", 1, 0, {}, TrialCounts(), [case])]).suites
    assert "words" not in repr(suite)
    assert suite.cases[0].used[0].routes[0].input_tokens == 10


def _planted(kind, path):
    """A value of this type, with every text in it set to the path that leads there."""
    match kind:
        case inspect.StrType():
            return f"<{path}>"
        case inspect.StructType() | inspect.NamedTupleType():
            return kind.cls(**{one.name: _planted(one.type, f"{path}.{one.name}") for one in kind.fields})
        case inspect.UnionType():
            return _planted(kind.types[0], path)
        case inspect.DictType():
            return {_planted(kind.key_type, path): _planted(kind.value_type, path)}
        case inspect.ListType() | inspect.VarTupleType():
            return [_planted(kind.item_type, path)]
        case inspect.LiteralType():
            return kind.values[0]
    return 1


def test_the_only_text_that_is_kept_anywhere_in_a_run_is_known():
    """This also covers the records that are kept whole, such as a prompt's version, should one gain a field."""
    run = _planted(inspect.type_info(Run), "run")
    kept = set(re.findall(r"<run\.([\w.]+)>", repr(without_text(run))))
    assert kept == set(_KEPT_TEXT.split())
