from hypothesis import given
from hypothesis import strategies as st

from proctor.why.edits import ChangedFile, lines_of

texts = st.lists(st.sampled_from([b"a b c\n", b"a b d\n", b"e\r\n", b"\n", b"f g\n", b"\xff\n"]), max_size=12)


def changed(old, new):
    return ChangedFile("f.md", "f.md", lines_of(old), lines_of(new))


@given(texts, texts, st.booleans())
def test_undoing_every_edit_gives_the_old_text_and_undoing_none_the_new(old, new, has_no_last_end):
    old, new = b"".join(old) + b"end" * has_no_last_end, b"".join(new)
    file = changed(old, new)
    assert file.without(edit for edit in file.edits if edit.kind == "edited") == old
    assert file.without([]) == new


def test_a_rule_that_is_lost_between_reworded_lines_is_an_edit_of_its_own():
    file = changed(b"Be very brief.\nNever lie.\nUse the tools well.\n", b"Be very short.\nUse the tools often.\n")
    assert [(file.old_text(edit), file.new_text(edit)) for edit in file.edits] == [
        ("Be very brief.\n", "Be very short.\n"),
        ("Never lie.\n", ""),
        ("Use the tools well.\n", "Use the tools often.\n"),
    ]
