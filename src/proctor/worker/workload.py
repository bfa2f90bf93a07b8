"""Telling from a worker's use of the processor whether another worker would make the trials go faster."""

from proctor.worker.protocol import Pulse

_BUSY_SHARE = 0.6
_HEAVY_SECONDS = 0.005
"""Jobs that each take this much of the processor soon get another worker."""
_LIGHT_SECONDS = 0.0005
"""Jobs that take less gain too little to start one for, since the run has nearly as much to do for each."""
_BUSY_SECONDS_IF_HEAVY = 0.2
_BUSY_SECONDS_IF_LIGHT = 0.7
"""Jobs in between, such as replays, must first keep the worker busy for long enough to repay another's start."""


class Workload:
    def __init__(self) -> None:
        self._busy_seconds = 0.0

    def pulse_after(self, seconds: float, processor_seconds: float, jobs: int, *, loaded: bool) -> Pulse:
        """Take in the time since the last pulse. Loading code or suites keeps a processor busy too, but only once."""
        if loaded or processor_seconds <= _BUSY_SHARE * seconds:
            self._busy_seconds = 0.0
            return Pulse()
        self._busy_seconds += seconds
        is_heavy = processor_seconds > _HEAVY_SECONDS * jobs and self._busy_seconds >= _BUSY_SECONDS_IF_HEAVY
        lasts = processor_seconds > _LIGHT_SECONDS * jobs and self._busy_seconds >= _BUSY_SECONDS_IF_LIGHT
        return Pulse(is_busy=True, computes=is_heavy or lasts)
