import pytest

from proctor.worker.protocol import Pulse
from proctor.worker.workload import Workload

HEAVY, REPLAYS, INSTANT, WAITING = (0.25, 0.24, 5), (0.25, 0.24, 100), (0.25, 0.24, 2500), (0.25, 0.05, 5)
BURST = (0.04, 0.04, 4)


@pytest.mark.parametrize(
    ("pulses", "answers"),
    [
        ([HEAVY], [True]),
        ([BURST, WAITING], [False, False]),
        ([REPLAYS] * 3, [False, False, True]),
        ([REPLAYS, REPLAYS, WAITING, REPLAYS], [False] * 4),
        ([INSTANT] * 5, [False] * 5),
        ([WAITING] * 5, [False] * 5),
    ],
)
def test_another_worker_is_wanted_only_where_it_would_repay_its_start(pulses, answers):
    workload = Workload()
    assert [workload.pulse_after(*pulse, loaded=False).computes for pulse in pulses] == answers


@pytest.mark.parametrize(("pulse", "is_busy"), [(INSTANT, True), (BURST, True), (WAITING, False)])
def test_a_worker_is_busy_however_light_its_jobs_are(pulse, is_busy):
    assert Workload().pulse_after(*pulse, loaded=False).is_busy is is_busy


def test_loading_wants_none():
    assert Workload().pulse_after(*HEAVY, loaded=True) == Pulse()
