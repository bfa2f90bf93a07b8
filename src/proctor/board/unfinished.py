"""The runs on this machine that are still going, or that did not end."""

from msgspec import Struct

from proctor.board.catalog import stamp_of
from proctor.store.runs import RunStore
from proctor.store.under_way import UnderWay


class Unfinished(Struct):
    run: UnderWay
    is_running: bool
    stamp: tuple[int, int] | None
    """Of its progress file."""

    @property
    def state(self) -> str:
        return "running" if self.is_running else "did not end"


def find_unfinished(store: RunStore, known: list[Unfinished]) -> list[Unfinished]:
    """Return them newest first. `known` is what the last call returned."""
    dead = {(one.run.id, one.stamp): one for one in known if not one.is_running}
    found = []
    for run_id in store.ids(unfinished_too=True):
        stamp = stamp_of(store.progress_file(run_id))
        # Asking takes the run's lock for a moment, which must not get in the way of one that starts or is resumed.
        is_running = bool(stamp) and (run_id, stamp) not in dead and store.is_in_progress(run_id)
        if is_running or not store.has_ended(run_id):
            found.append(Unfinished(store.under_way(run_id), is_running, stamp))
    return found
