import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from msgspec import structs

from proctor import Project
from proctor.baselines.history import History
from proctor.models.answers.playback import Playback
from proctor.runner.kept_answers import kept_answers, kept_outcome
from proctor.runner.session import load_project
from tests.fake_provider import FakeProvider, verdicts

AGENT = """
    import uuid
    from datetime import UTC, datetime

    async def answer(text, context):
        system = f"It is {datetime.now(UTC).isoformat()}. This is {uuid.uuid4()}."
        first = await context.model().chat(text, system=system)
        return (await context.model().chat(first.text + "!", system=system)).text
"""
KEYS = ["s/a", "s/b"]


@pytest.fixture
def fake():
    with FakeProvider(lambda request: verdicts(True) if request.body["model"] == "big" else "Hello") as fake:
        yield fake


@pytest.fixture
def project(workspace, fake):
    workspace.agent(AGENT, f'{fake.toml("local")}\n[roles]\nagent = "local:small"\njudge = "local:big"\n')
    write_cases(workspace, a="Hello", b="Goodbye")
    workspace.commit()
    return workspace


def write_cases(workspace, **words):
    cases = [
        {"id": id, "input": "Hi", "expect": {"contains": [word], "judge": ["Greets"]}} for id, word in words.items()
    ]
    workspace.write("evals/s.yaml", cases)


def record(workspace, *arguments):
    return workspace.proctor("run", "--record", "--runs", 3, *arguments)


def mains(workspace, days_later=0):
    project = Project(workspace.root)
    history = History(None, project.repository, [project.repository.resolve("main")])
    return kept_answers(project, history, KEYS, datetime.now(UTC) + timedelta(days_later))


def files(workspace):
    return sorted((workspace.root / ".proctor/answers").glob("*/*.json"))


def trial_on(workspace, playback):
    async def main():
        async with load_project(Project(workspace.root)) as loaded:
            return await loaded.workers.trial_on(loaded.project.selections["s/a"], 1, playback)

    return asyncio.run(main())


def test_a_recorded_run_keeps_every_trial_whatever_its_outcome_and_the_judges_cache(project):
    project.proctor("run")
    assert files(project) == []
    record(project)
    project.commit()
    cases = mains(project).cases
    assert [kept_outcome(trial).status for key in KEYS for trial in cases[key].trials] == ["passed"] * 3 + [
        "failed"
    ] * 3
    assert [[one.role for one in trial.exchanges] for trial in cases["s/a"].trials] == [["agent", "agent", "judge"]] * 3
    assert cases["s/a"].hash == Project(project.root).selections["s/a"].hash
    assert ".proctor" not in project.git("ls-files")


@pytest.mark.workers
def test_a_trial_is_made_on_kept_answers_in_each_mode(project, fake):
    record(project)
    project.commit()
    kept, sent = mains(project).cases["s/a"].trials[1], len(fake.requests)
    same = trial_on(project, Playback(kept, "stop"))
    assert (same.trial.outcome.status, same.account.is_exact) == ("passed", True)

    project.replace("bot.py", '"!"', '"?"')
    probe = trial_on(project, Playback(kept, "stop")).account
    assert (probe.stopped, probe.used, probe.difference.where, len(fake.requests)) == (True, [0], "message", sent)
    live = trial_on(project, Playback(kept, keeps=True)).account
    assert (live.live, live.unused, live.kept.made, len(live.kept.exchanges)) == ({"agent": 1}, [1], kept.made, 3)
    part = trial_on(project, Playback(structs.replace(kept, exchanges=kept.exchanges[:1]))).account
    assert part.live == {"agent": 1, "judge": 1}


def test_only_recent_files_that_main_vouches_for_are_given(project):
    assert mains(project).missing == dict.fromkeys(KEYS, "none kept")
    record(project)
    assert mains(project).missing == dict.fromkeys(KEYS, "not main's")
    project.commit()
    assert mains(project, days_later=31).missing == dict.fromkeys(KEYS, "too old")
    first = files(project)[0]
    first.write_text(first.read_text().replace("Hello", "Howdy"))
    assert (mains(project).missing, list(mains(project).cases)) == ({"s/a": "damaged"}, ["s/b"])


def test_a_branchs_run_leaves_mains_answers_and_mains_next_run_prunes(project):
    record(project)
    project.commit()
    before = mains(project)
    project.git("switch", "-c", "change")
    write_cases(project, a="Hello")
    project.commit()
    for _ in range(2):
        record(project)
    assert (mains(project), len(files(project))) == (before, 3)
    project.commit()
    project.git("switch", "main")
    project.git("merge", "change")
    record(project)
    assert [path.name.split(".")[0] for path in files(project)] == ["s-a", "s-a"]


def test_shards_keep_their_answers_for_the_merged_run(project, tmp_path):
    shards = [tmp_path / f"{n}.json" for n in (1, 2)]
    for n, path in enumerate(shards, 1):
        record(project, "--shard", f"{n}/2", "--json", path)
    project.proctor("merge", *shards, "--record")
    project.commit()
    assert sorted(mains(project).cases) == KEYS


def test_a_resumed_run_keeps_the_answers_from_before_it_stopped(project):
    project.write("proctor.toml", project.read("proctor.toml") + "[budget]\ncalls = 7\n")
    assert record(project, "--concurrency", 1).code == 3
    project.replace("proctor.toml", "calls = 7", "calls = 99")
    record(project, "--resume")
    project.commit()
    assert [len(trial.exchanges) for trial in mains(project).cases["s/a"].trials] == [3, 3, 3]


@pytest.mark.workers
def test_a_trial_whose_worker_died_is_kept_as_one_that_cannot_be_reused(project):
    project.replace("bot.py", "    first = ", "    if context.trial == 2: __import__('os')._exit(1)\n    first = ")
    record(project, "--only", "a", "--concurrency", 1)
    project.commit()
    trials = mains(project).cases["s/a"].trials
    assert [kept_outcome(trial).status for trial in trials] == ["passed", "failed", "passed"]
    assert [bool(trial.not_reusable) for trial in trials] == [False, True, False]


def test_answers_from_recordings_are_not_kept_as_mains(project):
    project.proctor("run", "--runs", 3, "--recordings", "record")
    assert record(project, "--recordings", "replay").code in (0, 1)
    assert files(project) == []
