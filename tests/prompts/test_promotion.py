import subprocess
import sys

import pytest

from proctor import Project, SetupError, api, load_prompt
from proctor.results.findings import Finding

AGENT = """
    from proctor import load_prompt

    PROMPT = load_prompt("prompts/bot.md")

    def answer(text):
        return PROMPT
"""


@pytest.fixture
def project(workspace):
    workspace.agent(AGENT, 'prompt = "prompts/bot.md"')
    workspace.write("prompts/bot.md", "Be kind, één.\n")
    cases = [{"id": name, "input": name, "smoke": name == "a", "expect": {"contains": ["kind"]}} for name in "ab"]
    cases[1]["expect"]["excludes"] = ["curt"]
    workspace.write("evals/tone.yaml", {"cases": cases})
    return workspace


def live(project):
    return load_prompt(project.root / "prompts/bot.md")


def release(project, text):
    project.write("prompts/bot.md", text)
    assert project.proctor("gate").code == 0
    return project.reported("prompt", "promote").json["hash"]


def refusal(project):
    result = project.proctor("prompt", "promote")
    assert result.code == 2
    return result.text


def test_the_app_gets_the_promoted_text_whatever_the_file_holds(project):
    with pytest.raises(SetupError, match="No version"):
        live(project)
    release(project, "Be kind, één.\n")
    project.write("prompts/bot.md", "Be rude.")
    assert live(project) == "Be kind, één.\n"


def test_a_gate_tries_the_working_copy_of_an_agent_that_loads_the_promoted_one(project):
    release(project, "Be kind.")
    project.write("prompts/bot.md", "Be rude.")
    assert project.finish("gate").code == 1
    assert "failed" in refusal(project)


def test_only_a_whole_gate_on_exactly_that_text_counts(project):
    for command in (["run"], ["gate", "--only", "a"], ["gate", "--shard", "1/2"]):
        assert project.proctor(*command).code == 0
        assert "No gate has passed" in refusal(project)
    project.proctor("gate")
    project.write("prompts/bot.md", "Be kind, één. \n")
    assert "No gate has passed" in refusal(project)
    (project.root / "prompts/bot.md").write_bytes("\ufeffBe kind, één.\r\n".encode())
    assert project.proctor("prompt", "promote").code == 0


def test_a_narrower_gate_does_not_undo_a_failed_one(project):
    project.write("prompts/bot.md", "Be kind but curt.")
    assert [project.proctor("gate", *options).code for options in ([], ["--smoke"])] == [1, 0]
    assert "no later gate passed on the same cases" in refusal(project)


def test_a_damaged_run_may_be_a_failed_gate_so_no_older_pass_counts(project):
    assert project.proctor("gate").code == 0
    project.replace("bot.py", "return PROMPT", "return 'curt'")
    failed = project.reported("gate").json["id"]
    project.write(f".proctor/runs/{failed}.json", "{")
    assert f"The run {failed} is damaged" in refusal(project)
    project.replace("bot.py", "return 'curt'", "return PROMPT")
    assert project.proctor("gate").code == 0
    assert project.proctor("prompt", "promote").code == 0


def test_safety_cases_must_have_been_tried(project):
    project.write("evals/safety.yaml", {"safety": True, "include": ["tone/b"]})
    project.proctor("gate", "tone")
    assert "safety case" in refusal(project)
    project.proctor("gate", "safety")
    assert project.proctor("prompt", "promote").code == 0


def test_pinned_cases_must_have_been_tried(project):
    project.write(
        "evals/bugs.yaml", {"cases": [{"id": "c", "input": "c", "pinned": True, "expect": {"contains": ["Be"]}}]}
    )
    assert project.proctor("gate", "--smoke").code == 0
    assert "the pinned case bugs/c" in refusal(project)
    project.proctor("gate", "bugs")
    assert project.proctor("prompt", "promote").code == 0


def test_roll_back_steps_through_earlier_versions_and_one_can_return(project):
    hashes = [release(project, f"Be kind, {number}.") for number in range(3)]
    for number in (1, 0):
        assert project.reported("prompt", "rollback").json["hash"] == hashes[number]
        assert live(project) == f"Be kind, {number}."
    assert project.proctor("prompt", "rollback").code == 2
    assert project.proctor("prompt", "promote", "--version", hashes[1][:8]).code == 0
    assert live(project) == "Be kind, 1."


def test_a_swapped_prompt_is_never_gated_recorded_or_listed(project):
    swapped = Project(project.root)
    swapped.prompt_texts["bot"] = "Be kind, they said."
    for attempt in (lambda: api.gate(project=swapped), lambda: api.run(project=swapped, record=True)):
        with pytest.raises(SetupError, match="swapped"):
            attempt()
    api.run(project=swapped)
    assert project.proctor("rescore", "--record").code == 2
    assert [version["runs"] for version in project.reported("prompt", "log").json["versions"]] == [0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("Be kind", "Be rude", "not as"), ('"releases"', "<<<<", "not as"), ('"format": 1', '"format": 2', "Upgrade")],
)
def test_an_edited_or_newer_release_is_refused(project, old, new, message):
    release(project, "Be kind.")
    project.replace("prompts/bot.md.promoted.json", old, new)
    with pytest.raises(SetupError, match=message):
        live(project)


def test_loading_imports_only_the_standard_library(project):
    release(project, "Be kind.")
    script = (
        "import sys; before = set(sys.modules); from proctor import load_prompt; load_prompt('prompts/bot.md');"
        "print(*sorted(n for n in set(sys.modules) - before if n.split('.')[0] not in sys.stdlib_module_names))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=project.root, text=True)
    assert output.split() == [
        "proctor",
        "proctor.prompts",
        "proctor.prompts.load",
        "proctor.user_code",
        "proctor.user_code.working_prompts",
    ]


def test_a_gate_that_was_overridden_measured_nothing_and_does_not_count(project):
    run = api.gate(project=project.root)
    run.verdict, run.findings = "warn", [Finding("override", "warn", "Not evaluated.")]
    Project(project.root).store.save(run)
    assert "No gate has passed" in refusal(project)
