from datetime import UTC, datetime

from proctor.gate.reuse.starts import Starts
from proctor.models.answers.kept import KeptTrial


def starts_drawn():
    starts = Starts(lambda: True)
    starts.by_case["s/a"] = [KeptTrial(number, datetime.now(UTC)) for number in range(5)]
    return [starts.playback("s/a", number, control=False).kept.number for number in range(1, 40)]


def test_each_gate_draws_its_starts_anew():
    assert starts_drawn() != starts_drawn()
