"""What an earlier release stored keeps opening. Samples are never edited: write_sample.py adds a new one."""

import re
import shutil
import sqlite3

import pytest

from proctor import Project, SetupError, api, load_prompt
from proctor.baselines.history import history_of
from proctor.calibration.labels import Labels

pytestmark = pytest.mark.workers


def test_runs_and_their_trials_open(stored):
    assert api.find_run(stored.root).cases["orders/late"].mean == 1
    trials = api.show(stored.root, "orders/late")
    assert [trial.transcript.answer for trial in trials] == ["It comes on Tuesday."] * 3
    assert [check.check for check in trials[0].checks] == ["contains", "functions:is_short", "judge"]


def test_recordings_replay_against_a_baseline_that_still_compares(stored):
    result = stored.reported("gate", "--only", "late", "--recordings", "replay")
    assert (result.code, result.cases["late"]["baseline"]) == (0, {"passes": 2, "runs": 2})


def test_an_acceptance_still_fits(stored):
    shutil.rmtree(stored.root / "evals/_history")
    assert stored.reported("run", "--recordings", "replay").statuses["lost"] == "accepted"


def test_labels_promotions_and_candidates_open(stored):
    assert [reply.score for reply in Labels(stored.root).labelled("model").values()] == [1]
    assert load_prompt(stored.root / "prompt.md") == "# Role\nYou answer questions about orders.\n"
    assert [one.candidate.case["input"] for one in api.candidates(stored.root)] == ["Has order 55 shipped?"]


@pytest.mark.parametrize(
    ("files", "reading"),
    [
        (".proctor/runs/*.json", api.find_run),
        (".proctor/runs/*.db", lambda root: api.show(root, "late")),
        ("evals/_history/*", lambda root: list(history_of(Project(root)))),
        ("evals/_accepted/*", api.run),
        ("evals/_labels/*.yaml", Labels),
        ("*.promoted.json", lambda root: load_prompt(root / "prompt.md")),
        (".proctor/candidates/**/*.*", api.candidates),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_newer_format_is_refused(stored, files, reading):
    for path in stored.root.glob(files):
        if path.suffix == ".db":
            database = sqlite3.connect(path)
            database.execute("PRAGMA user_version = 99")
            database.close()
        else:
            path.write_bytes(re.sub(rb'(format"?: ?)\d+', rb"\g<1>99", path.read_bytes()))
    with pytest.raises(SetupError, match="Upgrade"):
        reading(stored.root)
