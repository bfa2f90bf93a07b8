from datetime import UTC, datetime

import pytest

from proctor.baselines.publishable import KEPT, without_text
from proctor.results.findings import Finding
from proctor.results.run import CaseResult, Run, SuiteResult, TrialCounts
from proctor.results.spending import RouteUse, TrialUse
from proctor.transcripts.transcript import ModelUse


def published(**fields):
    return without_text(Run(id="1", command="run", verdict="error", started=datetime.now(UTC), **fields))


def test_no_field_is_left_out_of_the_history_by_oversight():
    left_out = {f"{kind.__name__}.{name}" for kind in KEPT for name in set(kind.__struct_fields__) ^ KEPT[kind]}
    of_cases = {f"CaseResult.{name}" for name in ("reason", "error", "file", "line", "spending")}
    assert left_out == {*of_cases, "Finding.detail", "Run.causes", "Run.contrasts"}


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
