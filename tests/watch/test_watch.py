import signal
import threading
from itertools import takewhile

import pytest

from proctor import api
from tests.fake_provider import HANG, FakeProvider

AGENT = """
    NOTES = {"a": "", "b": ""}

    async def answer(text, context):
        first = await context.model().chat(text)
        return (await context.model().chat(first.text + NOTES[text])).text
"""


@pytest.fixture
def fake():
    with FakeProvider(lambda request: "Sorry" if "broken" in str(request.body) else "Hello") as fake:
        yield fake


@pytest.fixture
def project(workspace, fake):
    workspace.agent(AGENT, f'{fake.toml("local")}\n[roles]\nagent = "local:small"\n')
    workspace.write("evals/s.yaml", [{"id": id, "input": id, "expect": {"contains": ["Hello"]}} for id in "ab"])
    return workspace


def paid(fake):
    count = len(fake.requests)
    fake.requests.clear()
    return count


def moved(ended):
    return {move.now.id: move.way for move in ended.moves}


def test_each_round_pays_for_what_the_edit_touched_and_says_what_moved(project, fake):
    saves = []
    rounds = api.watch(project.root, on_save=saves.append)
    assert (next(rounds).moves, paid(fake)) == (None, 8)

    project.replace("bot.py", '"b": ""', '"b": "broken"')
    ended = next(rounds)
    assert (moved(ended), paid(fake)) == ({"b": "broke"}, 2)
    assert (ended.moves[0].reply_before.text, ended.moves[0].reply_now.text) == ("Hello", "Sorry")

    # An editor writes another file, renames it, and leaves a backup.
    project.write("evals/s.yaml~", project.read("evals/s.yaml"))
    project.write("new", project.read("evals/s.yaml").replace("Hello", "Sorry")).replace(project.root / "evals/s.yaml")
    assert (moved(next(rounds)), paid(fake)) == ({"a": "broke", "b": "fixed"}, 0)

    project.replace("bot.py", '"b": "broken"', '"b": ""')
    assert (moved(next(rounds)), paid(fake)) == ({"b": "broke"}, 0)
    assert saves == [["bot.py"], ["evals/s.yaml"], ["bot.py"]]


def test_half_edited_files_lose_neither_the_answers_nor_the_last_scores(project, fake):
    rounds = api.watch(project.root)
    next(rounds), paid(fake)
    for name, half in (("proctor.toml", "[agents"), ("evals/s.yaml", "- id: ["), ("bot.py", "def answer(")):
        whole = project.read(name)
        project.write(name, half)
        ended = next(rounds)
        assert ended.run is None
        assert name in ended.problem
        project.write(name, whole)
    assert (next(rounds).moves, paid(fake)) == ([], 0)
    project.replace("bot.py", "first = ", "frist = 1 / 0; first = ")
    assert set(moved(next(rounds)).values()) == {"broke"}
    project.replace("bot.py", "frist = 1 / 0; ", "")
    assert (set(moved(next(rounds)).values()), paid(fake)) == ({"fixed"}, 0)


def test_it_starts_from_mains_answers_and_never_adds_to_them(project, fake):
    def records():
        return {path: path.read_bytes() for folder in (".proctor/answers", "evals") for path in files(folder)}

    def files(folder):
        return (project.root / folder).rglob("*.json")

    project.commit()
    project.proctor("run", "--record")
    project.commit()
    before, _ = records(), paid(fake)
    project.replace("bot.py", '"b": ""', '"b": "broken"')
    run = next(api.watch(project.root)).run
    assert paid(fake) == 2
    assert records() == before
    assert "round of --watch" in project.proctor("rescore", run.id, "--record").text


def test_ids_that_are_new_in_each_trial_cost_nothing(project, fake):
    project.replace("bot.py", "chat(text)", "chat(f'session {__import__(\"uuid\").uuid4()} says {text}')")
    rounds = api.watch(project.root)
    next(rounds), paid(fake)
    project.write("notes.md", "A file that the agent might read.")
    assert (next(rounds).moves, paid(fake)) == ([], 0)


def test_a_save_during_a_round_starts_it_over(project, fake):
    once = threading.Lock()

    def answer(request):
        if request.last != "Hellostuck":
            return "Hello"
        if once.acquire(blocking=False):
            project.replace("bot.py", "stuck", "mended")
        return HANG

    fake.answer = answer
    project.replace("bot.py", '"b": ""', '"b": "stuck"')
    run = next(api.watch(project.root, runs=1, concurrency=1)).run
    assert run.verdict == "pass"
    assert [request.last for request in fake.requests] == ["a", "Hello", "b", "Hellostuck", "b", "Hellomended"]
    assert run.model_requests.live == 4
    assert api.open_project(project.root).store.ids(unfinished_too=True) == [run.id]


def test_what_the_agent_writes_starts_one_more_round_and_no_other(project):
    writes = "import uuid; open('last.txt', 'w').write(text); open(f'{uuid.uuid4()}.out', 'w').write(text); first ="
    project.replace("bot.py", "first =", writes)
    saves = []
    rounds = api.watch(project.root, on_save=saves.append)
    assert next(rounds).outputs == []
    assert "last.txt" in next(rounds).outputs
    for _ in range(2):
        project.write("policy.md", f"Version {len(saves)}")
        next(rounds)
    assert saves[1:] == [["policy.md"], ["policy.md"]]


@pytest.mark.parametrize("during_a_round", [False, True])
def test_the_command_prints_the_replies_and_ends_on_ctrl_c(project, fake, during_a_round):
    def read_round():
        return "".join(takewhile(lambda line: "Watching for saves" not in line, process.stdout))

    process = project.spawn("run", "--watch", "--json", "run.json")
    watchdog = threading.Timer(100, process.terminate)
    watchdog.start()
    try:
        assert "PASS  2 cases passed" in read_round()
        asked = threading.Event()
        if during_a_round:
            fake.answer = lambda request: asked.set() or HANG
        project.replace("bot.py", '"b": ""', '"b": "broken"')
        if during_a_round:
            assert asked.wait(60)
        else:
            assert "Broke: 1 case\n  s/b   2/2 -> 0/2\n    before  Hello\n    now     Sorry\n" in read_round()
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[0].endswith("\nStopped watching.\n")
    finally:
        watchdog.cancel()
        process.kill()
    assert process.returncode == 130
    assert (project.root / "run.json").exists() != during_a_round
    assert project.proctor("show").code == 0


@pytest.mark.parametrize("option", ["--record", "--top-up", "--resume", "--shard=1/2", "--in-process"])
def test_options_that_cannot_go_with_it(project, option):
    result = project.proctor("run", "--watch", option)
    assert result.code == 2
    assert "--watch cannot go with" in result.text
