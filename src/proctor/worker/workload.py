"""Telling from a worker's use of the processor whether another worker would make the trials go faster."""

_BUSY_SHARE = 0.6
_HEAVY_SECONDS = 0.005
"""Jobs that each take this much of the processor get another worker at once."""
_LIGHT_SECONDS = 0.0005
"""Jobs that take less gain too little from one, since the run has nearly as much to do for each."""
_LONG_BUSY_PULSES = 3
"""Those in between, such as replays, must first keep the worker busy for long enough to repay another's start."""


class Workload:
    def __init__(self) -> None:
        self._busy_pulses = 0

    def wants_another_worker(self, seconds: float, processor_seconds: float, jobs: int, *, loaded: bool) -> bool:
        """Take in the time since the last pulse. Loading code or suites keeps a processor busy too, but only once."""
        if loaded or processor_seconds <= _BUSY_SHARE * seconds:
            self._busy_pulses = 0
            return False
        self._busy_pulses += 1
        least = _LIGHT_SECONDS if self._busy_pulses >= _LONG_BUSY_PULSES else _HEAVY_SECONDS
        return processor_seconds > least * jobs
