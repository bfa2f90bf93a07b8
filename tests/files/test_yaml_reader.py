import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from proctor import SetupError
from proctor.files.yaml_reader import cut_texts, parse_typed_yaml, parse_yaml

TEXT = st.text(st.characters(exclude_categories=["Cs"]))
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(TEXT.filter(lambda key: key != "<<"), inner, max_size=3)
    ),
    max_leaves=10,
)


def test_scalars_that_yaml_1_1_misreads_stay_text():
    text = "[no, on, 12:30, 010, 2027-01-02, +4412, 0x1f, 1_000, 12, -1.5, 1e3, true, ~, '7']"
    expected = ["no", "on", "12:30", "010", "2027-01-02", "+4412", "0x1f", "1_000", 12, -1.5, 1000.0, True, None, "7"]
    assert json.dumps(parse_yaml(text, "f")) == json.dumps(expected)


def test_anchors_and_merges():
    assert parse_yaml("a: &x {k: 1, j: 1}\nb: {<<: *x, j: 2}", "f")["b"] == {"k": 1, "j": 2}


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("a: 1\nb: 2\na: 3", 3, "duplicate"),
        ("a: 1\n---\nb: 2", 3, "second YAML document"),
        ("- {input: order #7}\n- b", 2, 'holds " #" in quotes'),
        ("a:\n\tb: 1", 2, "not tabs"),
        ("a: !!python/object:os.system x", 1, "not supported"),
        ("a: &a [*a]", 1, "no finished anchor"),
        ("a: " + "[" * 100 + "]" * 100, 1, "nested over"),
        (
            "k0: &k0 [0]\n" + "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 9}]\n" for n in range(20)),
            8,
            "Aliases expand",
        ),
    ],
)
def test_refusals_name_the_line(text, line, words):
    with pytest.raises(SetupError, match=words) as refusal:
        parse_yaml(text, "f")
    assert refusal.value.problems[0].line == line


@given(VALUES)
def test_what_another_library_writes_is_read_back(value):
    assert parse_yaml(yaml.safe_dump(value), "f") == value


@pytest.mark.parametrize(
    "text", ["a: où est l'ordre #1182", "a: post it in #general now", "a: refund #A-12", "a: #7 is late", "- order #7"]
)
def test_text_that_goes_on_after_a_number_sign_is_found(text):
    assert [problem.line for problem in cut_texts(f"# Café 🙂\n{text}", "f")] == [2]
    with pytest.raises(SetupError, match="for a comment"):
        parse_typed_yaml(text)


@pytest.mark.parametrize(
    "text",
    [
        "a: where is it # 7 times",
        "a: where is it  #7",
        "a: 'order #7' #8",
        "a: refund #old",
        "a: 3 #4 was too many",
        "a: [b c] #7",
        "a: #7\n  b: c",
        "a: b c\n #d: 7",
        "a: |\n  order #7",
        "a: order#7",
    ],
)
def test_an_ordinary_comment_is_left_alone(text):
    assert list(cut_texts(text, "f")) == []
