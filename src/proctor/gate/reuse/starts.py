"""Where the live trials of a touched case start: on main's answers, up to the first request that differs."""

from collections.abc import Callable
from random import SystemRandom

from proctor.models.answers.kept import KeptTrial
from proctor.models.answers.playback import Playback


class Starts:
    """Both sides draw their starts from the same list, so a start favours neither. What follows it is always fresh."""

    def __init__(self, has_a_sound_base: Callable[[], bool]) -> None:
        self.by_case: dict[str, list[KeptTrial]] = {}
        self._has_a_sound_base = has_a_sound_base

    def playback(self, key: str, number: int, *, control: bool) -> Playback | None:
        if not (starts := self.by_case.get(key)):
            return None
        if self._has_a_sound_base():
            # With a fixed seed, a case whose draws favour the base would favour it in every gate.
            return Playback(SystemRandom().choice(starts), is_paced=True)
        # With no base beside it, a start that happens to be a hard one would count against the change each time.
        return Playback(starts[number - 1], is_paced=True) if number <= len(starts) else None
