import os

import psutil
import pytest

from proctor.worker.launch import start_process, started_ahead


@pytest.fixture
def children(tmp_path, monkeypatch):
    """Gives the ids of the processes that the test has started, and that have not been waited for."""
    monkeypatch.chdir(tmp_path)
    before = psutil.Process().children()
    return lambda: [child.pid for child in psutil.Process().children() if child not in before]


def test_the_worker_that_was_started_ahead_is_handed_out_once(children):
    with started_ahead():
        [ahead] = children()
        with start_process(os.path.realpath("."), os.environ) as first:
            assert first.pid == ahead
            with start_process(os.path.realpath("."), os.environ) as second:
                assert second.pid != ahead


@pytest.mark.parametrize(("folder", "variables"), [("..", {}), (".", {"REGION": "north"})])
def test_it_is_ended_if_the_folder_or_the_environment_is_another(children, folder, variables):
    with started_ahead():
        [ahead] = children()
        with start_process(os.path.realpath(folder), os.environ | variables) as process:
            assert process.pid != ahead
            assert children() == [process.pid]


def test_it_is_ended_if_nobody_takes_it(children):
    with started_ahead():
        assert children()
    assert not children()
