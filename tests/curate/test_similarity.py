from hypothesis import given
from hypothesis import strategies as st

from proctor.curate.similarity import SeenInputs


def test_a_near_duplicate_differs_in_numbers_marks_or_a_letter_but_not_in_a_word():
    seen = SeenInputs()
    for text in ("I want to cancel order 1182", "我的订单1182在哪里？", "👍"):
        seen.add(text, text)
    assert all(map(seen.like, ["i want to  cancel order #7!", "I want to cancell order 3", "我的订单77在哪里"]))
    assert not any(map(seen.like, ["I do not want to cancel order 1182", "I want to change order 1182", "👎"]))


@given(st.lists(st.text("ab ", min_size=6, max_size=20), max_size=8), st.text("ab ", min_size=6, max_size=20))
def test_the_index_finds_whatever_comparing_with_each_would(texts, query):
    def index(*texts):
        seen = SeenInputs()
        for text in texts:
            seen.add(text, "name")
        return seen

    assert bool(index(*texts).like(query)) == any(index(text).like(query) for text in texts)
