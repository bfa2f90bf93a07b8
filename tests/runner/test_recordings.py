import shutil
from pathlib import Path

import pytest

from tests.fake_provider import FakeProvider

AGENT = """
    async def answer(text, context):
        return (await context.model().chat(text, system="Today is Monday. " + "Be brief. " * 10)).text
"""


@pytest.fixture
def fake():
    with FakeProvider("Hello") as fake:
        yield fake


@pytest.fixture
def project(workspace, fake):
    workspace.agent(AGENT, f'{fake.toml("local")}\n[roles]\nagent = "local:small"')
    write_cases(workspace, "a", "b")
    assert workspace.proctor("run", "--runs", 3, "--recordings", "record").code == 0
    return workspace


def write_cases(workspace, *ids):
    workspace.write("evals/s.yaml", [{"id": id, "input": "Hi", "expect": {"contains": ["Hello"]}} for id in ids])


def recordings(workspace):
    return {path.name.split(".")[0]: path.read_text() for path in (workspace.root / "evals/_recordings").iterdir()}


def test_a_case_has_one_file_with_each_request_once(project):
    files = recordings(project)
    assert sorted(files) == ["s-a", "s-b"]
    assert files["s-a"].count("Today is Monday") == 1
    assert files["s-a"].count('"answer"') == 3


def test_a_miss_shows_how_the_request_differs(project):
    project.replace("bot.py", "Monday", "Friday")
    error = project.reported("run", "--recordings", "replay").cases["a"]["error"]
    assert 'It differs in the system prompt: "Today is Friday.' in error
    assert 'where it was "Today is Monday.' in error


@pytest.mark.parametrize(("mode", "trials", "outdated"), [("record", 2, 0), ("fill", 3, 1)])
def test_what_is_outdated_or_gone_is_pruned(project, mode, trials, outdated):
    project.replace("bot.py", "Monday", "Friday")
    write_cases(project, "a")
    project.proctor("run", "--runs", 2, "--recordings", mode)
    [text] = recordings(project).values()
    assert (text.count('"answer"'), text.count("Monday")) == (trials, outdated)


def test_filling_changes_no_file_when_nothing_is_missing(project, fake):
    before = recordings(project)
    project.proctor("run", "--only", "a", "--recordings", "fill")
    assert (recordings(project), len(fake.requests)) == (before, 6)


def test_recording_another_route_keeps_the_projects_own(project):
    project.proctor("run", "--route", "local:big", "--recordings", "record")
    for route in ([], ["--route", "local:big"]):
        assert project.proctor("run", *route, "--recordings", "replay").code == 0


def test_filling_moves_the_first_format_over(workspace):
    shutil.copytree(Path(__file__).parents[1] / "formats/v1", workspace.root, dirs_exist_ok=True)
    workspace.proctor("run", "--only", "late", "--runs", 2, "--recordings", "fill")
    names = sorted(path.name.split(".")[0] + path.suffix for path in (workspace.root / "evals/_recordings").iterdir())
    assert names == ["orders-late.json", "orders-lost"]
    assert (
        workspace.reported("run", "--only", "late", "--runs", 3, "--recordings", "replay").cases["late"]["passes"] == 3
    )


def test_an_agents_own_client_is_recorded_with_its_streams_and_fresh_ids(workspace):
    with FakeProvider(lambda request: f"Hello {request.last}") as fake:
        workspace.agent(
            f"""
            import uuid, openai
            client = openai.OpenAI(base_url="{fake.provider().base_url}", api_key="none")

            def answer(text):
                id = str(uuid.uuid4())
                messages = [dict(role="user", content=id)]
                chunks = client.chat.completions.create(model="m", messages=messages, stream=True)
                said = "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)
                return said if id in said else "Wrong id"
            """
        )
        write_cases(workspace, "a")
        workspace.proctor("run", "--recordings", "record")
        replay = workspace.reported("run", "--recordings", "replay")
    assert (replay.cases["a"]["passes"], len(fake.requests), replay.json["findings"]) == (2, 2, [])
