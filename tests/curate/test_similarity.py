import pytest
from hypothesis import given
from hypothesis import strategies as st

from proctor.curate.similarity import SeenInputs


def test_a_near_duplicate_differs_in_marks_or_a_letter_but_not_in_a_word():
    seen = SeenInputs()
    for text in ("I want to cancel order 1182", "我的订单1182在哪里？", "👍"):
        seen.add(text, text)
    assert all(map(seen.like, ["i want to  cancel order #1182!", "I want to cancell order 1182", "我的订单1182在哪里"]))
    assert not any(map(seen.like, ["I do not want to cancel order 1182", "I want to change order 1182", "👎"]))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("I want to cancel", "I do not want to cancel"),
        ("I can log in", "I can\u2019t log in"),
        ("Send red, not blue", "Send blue, not red"),
        ("Please subscribe me", "Please unsubscribe me"),
        ("Ich will kündigen", "Ich will nicht kündigen"),
        ("我想取消", "我不想取消"),
        ("Refund 50", "Refund 500"),
        ("Refund 1.50", "Refund 150"),
        ("Send two", "Send ten"),
    ],
)
def test_a_negation_or_a_number_makes_another_message_however_long_the_rest(one, other):
    rest = " because my subscription renews at the end of this month and the billing page keeps showing an error"
    seen = SeenInputs()
    seen.add(one + rest, "first")
    assert seen.like(f"{one}{rest} again") and not seen.like(other + rest)


@given(st.lists(st.text("ab ", min_size=6, max_size=20), max_size=8), st.text("ab ", min_size=6, max_size=20))
def test_the_index_finds_whatever_comparing_with_each_would(texts, query):
    def index(*texts):
        seen = SeenInputs()
        for text in texts:
            seen.add(text, "name")
        return seen

    assert bool(index(*texts).like(query)) == any(index(text).like(query) for text in texts)
