import pytest

AGENT = """
    from proctor.models.chat import Reply
    from proctor.transcripts.transcript import Usage

    def model(request):
        return Reply("Done.", usage=Usage(90, 10))

    async def answer(text, context):
        for _ in range(int(text)):
            await context.model().chat("Go on.")
        return "Done."
"""
PRICE = '[prices]\n"fake:m" = {input = 1000, output = 1000}\n'  # ten cents a request
CONFIG = '[providers.fake]\nfunction = "bot:model"\n[roles]\nagent = "fake:m"\n' + PRICE


def limited(requests, limit):
    return {"input": str(requests), "expect": {"max_cost": limit}}


def write_case(workspace, **case):
    workspace.write("evals/s.yaml", [{"id": "c", **case}])


@pytest.fixture
def project(workspace):
    workspace.agent(AGENT, CONFIG)
    return workspace


@pytest.mark.parametrize(("requests", "status"), [(3, "passed"), (4, "failed"), (0, "errored")])
def test_a_trial_may_cost_its_limit_and_an_unknown_cost_is_an_error(project, requests, status):
    write_case(project, **limited(requests, 0.3))
    assert project.reported("run", "--runs", 1).statuses == {"c": status}


def test_a_turn_has_its_own_cost_and_the_case_their_sum(project):
    write_case(project, turns=[limited(0, 0.01), limited(2, 0.2), limited(1, 0.1)], expect={"max_cost": 0.25})
    assert project.reported("run", "--runs", 1).cases["c"]["reason"] == "cost $0.3, at most $0.25 allowed"


def test_replayed_and_rescored_trials_keep_their_live_cost(project):
    write_case(project, **limited(2, 0.5))
    project.proctor("run", "--runs", 1, "--recordings", "record")
    assert project.reported("run", "--runs", 1, "--recordings", "replay").statuses == {"c": "passed"}
    write_case(project, **limited(2, 0.15))
    assert project.reported("rescore").cases["c"]["reason"] == "cost $0.2, at most $0.15 allowed"


def test_lint_refuses_a_model_with_no_price(project):
    project.replace("proctor.toml", PRICE, "")
    write_case(project, **limited(1, 0.5))
    result = project.proctor("run")
    assert result.code == 2
    assert 'max_cost could never pass: the price of "fake:m" is unknown' in result.text


@pytest.mark.parametrize("limit", ["0", "-1", ".inf", ".nan", "$1", "true"])
def test_lint_refuses_a_limit_that_is_no_amount(project, limit):
    project.write("evals/s.yaml", f"- {{id: c, input: '1', expect: {{max_cost: {limit}}}}}")
    assert project.proctor("lint").code == 2


def test_a_sheet_can_have_the_column(project):
    project.write("evals/s.csv", "id,input,max_cost\nc,2,0.15\n")
    assert project.reported("run", "--runs", 1).statuses == {"c": "failed"}
