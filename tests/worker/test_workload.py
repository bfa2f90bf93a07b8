import pytest

from proctor.worker.workload import Workload

HEAVY, REPLAYS, INSTANT, WAITING = (0.25, 0.24, 5), (0.25, 0.24, 100), (0.25, 0.24, 2500), (0.25, 0.05, 5)


@pytest.mark.parametrize(
    ("pulses", "answers"),
    [
        ([HEAVY], [True]),
        ([REPLAYS] * 3, [False, False, True]),
        ([REPLAYS, REPLAYS, WAITING, REPLAYS], [False] * 4),
        ([INSTANT] * 5, [False] * 5),
        ([WAITING] * 5, [False] * 5),
    ],
)
def test_another_worker_is_wanted_only_where_it_would_repay_its_start(pulses, answers):
    workload = Workload()
    assert [workload.wants_another_worker(*pulse, loaded=False) for pulse in pulses] == answers


def test_loading_wants_none():
    assert not Workload().wants_another_worker(*HEAVY, loaded=True)
