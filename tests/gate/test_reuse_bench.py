"""Two pull requests from benchmarks/reuse_verdicts.py whose outcome is not left to chance."""

import pytest

from benchmarks.reuse_verdicts import play

pytestmark = pytest.mark.workers


def test_kept_answers_pass_a_refactor_and_stop_mangled_replies_with_no_request():
    gates = play(["Refactor, with steady tools", "Replies are mangled, with steady tools"], "0", modes=(False,))
    assert [(gate.code, gate.requests) for gate in gates] == [(0, 0), (1, 0)]
