import pytest

from proctor import Retrieval, ToolCall, TrialError
from tests.checks.test_tools import called, score


def recall(documents, *results, top=None):
    searches = [ToolCall("search", {"query": "faq-1"}, result) for result in results]
    return score(called(*searches), retrieves=Retrieval(tool="search", documents=documents, top=top))


def test_recall_is_the_share_that_all_searches_returned():
    found = recall(["a1", "b2", "c3", "d4"], ["a1", "x"], [{"id": "b2"}], "See C3.")
    assert (found.value, found.reason) == (0.75, 'search did not return "d4"')


@pytest.mark.parametrize("text", ["faq-10", "faq-1-old", "old-faq-1", "faq-1.2", "faq-1_b", "myfaq-1"])
def test_an_id_is_not_found_inside_another(text):
    assert recall(["faq-1"], [text]).value == 0


@pytest.mark.parametrize("text", ["help/faq-1.md", "[FAQ-1] Returns", "[Doc(id='faq-1')]", "见faq-1文档"])
def test_an_id_is_found_in_the_text_around_it(text):
    assert recall(["faq-1"], text).value == 1


def test_a_mapping_names_the_field():
    assert recall([{"id": 7}], {"hits": [{"meta": {"id": 7, "rank": 1}}]}).value == 1
    assert recall([{"id": 7}], {"hits": [{"id": 8, "rank": 7}]}).value == 0


@pytest.mark.parametrize("result", [["a", "b"], {"hits": {"total": 2, "hits": ["a", "b"]}}, {"ids": [["a", "b"]]}])
def test_top_reads_the_start_of_the_list(result):
    assert recall(["a", "b"], result, top=1).reason == 'search did not return "b" among its first 1'


def test_top_is_an_error_only_where_a_rank_is_needed_and_cannot_be_read():
    assert recall(["a"], "Nothing found", top=1).value == 0
    with pytest.raises(TrialError, match="one list"):
        recall(["a"], "b, a", top=1)


def test_only_the_results_of_successful_searches_count():
    wanted = Retrieval(tool="search", documents=["a"])
    assert score(called(ToolCall("other", result="a")), retrieves=wanted).reason == "never called search"
    failed = ToolCall("search", result="Error: a is locked", failed=True)
    assert score(called(failed), retrieves=wanted).reason == "no call to search succeeded"
