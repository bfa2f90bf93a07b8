"""An edit to a gateway in the repository changes the answers and no request."""

import pytest

from tests.gate.reuse.shop import AGENT, ALL, start, untouched

LITELLM = """
model_list:
  - model_name: "*"
    litellm_params: {model: openai/large}
litellm_settings:
  callbacks: hooks.handler
"""
SERVER = 'import routes\n@app.post("/v1/chat/completions")\ndef relay(): return "large"'
GATEWAYS = {
    "litellm": ({"config.yaml": LITELLM}, "config.yaml"),
    "its-hook": ({"config.yaml": LITELLM, "hooks.py": "import routes", "routes.py": "TO = 'large'"}, "routes.py"),
    "its-folder": ({"proxy/config.yaml": LITELLM, "proxy/.env": "TO=large"}, "proxy/.env"),
    "any-that-names-the-model": ({"deploy/routes.json": '{"shop-model": "large"}'}, "deploy/routes.json"),
    "ollama": ({"Modelfile": "FROM large\nPARAMETER temperature 1"}, "Modelfile"),
    "own-server": ({"relay.py": SERVER, "routes.py": "TO = 'large'"}, "routes.py"),
}


def start_with(workspace, fake, files, **options):
    for name, text in files.items():
        workspace.write(name, text)
    start(workspace, fake, **options)


@pytest.mark.parametrize("gateway", GATEWAYS)
def test_an_edit_to_a_gateway_goes_live(workspace, fake, gateway):
    files, edited = GATEWAYS[gateway]
    start_with(workspace, fake, files)
    workspace.replace("bot.py", "text.strip()", "text.strip().strip()")
    assert untouched(workspace.reported("gate")) == ALL
    workspace.replace(edited, "large", "small")
    result = workspace.reported("gate")
    assert (result.code, untouched(result)) == (0, [])
    assert "model gateway" in result.text


@pytest.mark.parametrize("options", [[], ["--fresh"]])
def test_the_base_excuses_nothing_through_the_changes_gateway(workspace, fake, options):
    start_with(workspace, fake, {"config.yaml": LITELLM})
    workspace.write("config.yaml", "include: [elsewhere.yaml]")
    fake.answer.is_bad_day = True
    result = workspace.proctor("gate", *options)
    assert result.code == 1
    assert "which edits config.yaml" in result.text


def test_a_top_up_renews_the_answers_after_such_an_edit(workspace, fake):
    start_with(workspace, fake, {"config.yaml": LITELLM})
    workspace.git("switch", "main")
    workspace.replace("config.yaml", "large", "larger")
    workspace.commit()
    assert "Untouched: 0 of 5" in workspace.proctor("run", "--top-up").text
    workspace.commit()
    assert untouched(workspace.reported("gate")) == ALL


def test_other_files_that_name_the_model_cost_nothing(workspace, fake):
    files = {
        "settings.yaml": "model: shop-model",
        "README.md": "It runs on shop-model.",
        "tests/server.py": SERVER,
        "front.py": "import bot\n" + SERVER,
        "pyproject.toml": "[tool.ruff]",
    }
    start_with(workspace, fake, files, source=AGENT + "open(HERE / 'settings.yaml').close()")
    for name in (*files, "bot.py"):
        workspace.write(name, workspace.read(name) + "\n# An edit.")
    workspace.proctor("gate", "--json", workspace.root / "report.json")
    assert untouched(workspace.reported("gate")) == ALL
    assert not fake.requests
