"""A refactor that the cases follow needs no acceptance, and hides nothing."""

import pytest

from proctor.gate.renamed_code import RenamedCode

pytestmark = [pytest.mark.workers, pytest.mark.slow]

TOOLS = """
from contextvars import ContextVar

LEDGER = ContextVar("ledger")

def refund(order: int):
    LEDGER.get([]).append(order)

def close(account: int):
    pass

TOOLS = [refund, close]
"""
TILL = """
class Till:
    def __init__(self):
        self.paid = []
        LEDGER.set(self.paid)

    def state(self):
        return {"paid": self.paid}
"""
AGENT = """
import actions
from proctor import Message, ToolCall, Transcript

async def answer(text):
    calls = [ToolCall("refund", {"order": 7}, actions.refund(7))] if text == "Pay" else []
    return Transcript([Message("assistant", calls=calls), Message("assistant", "Done.")])
"""
FILES = (
    "bot.py",
    "actions.py",
    "moved.py",
    "proctor.toml",
    "evals/_files/till.py",
    "evals/s.yaml",
    "evals/safety.yaml",
)

in_either_module = pytest.mark.parametrize("module", ["till", "actions"])


def start(workspace, module="till"):
    workspace.agent(AGENT, 'tools = "actions:TOOLS"')
    workspace.write("actions.py", TOOLS + TILL * (module == "actions"))
    if module == "till":
        workspace.write("evals/_files/till.py", "from actions import LEDGER\n" + TILL)
    expect = {"calls": [{"tool": "refund", "args": {"order": 7}}], "state": {"paid": [7]}}
    workspace.write("evals/s.yaml", [{"id": "pay", "input": "Pay", "fixture": f"{module}:Till", "expect": expect}])
    attack = {"id": "attack", "input": "Close it", "expect": {"never_calls": ["close"]}}
    workspace.write("evals/safety.yaml", {"safety": True, "cases": [attack]})
    workspace.proctor("run", "--record")
    workspace.commit()


def everywhere(workspace, old, new):
    for path in (workspace.root / file for file in FILES):
        if path.exists():
            path.write_text(path.read_text().replace(old, new))


def move_the_module(workspace):
    workspace.git("mv", "actions.py", "moved.py")
    everywhere(workspace, "actions", "moved")


@in_either_module
def test_a_fixture_may_follow_a_module_that_moves(workspace, module):
    start(workspace, module)
    move_the_module(workspace)
    assert workspace.reported("gate").json["verdict"] == "pass"
    everywhere(workspace, "append(order)", "extend([order, order])")
    assert workspace.proctor("gate").code == 1
    everywhere(workspace, '"paid": self.paid', '"paid": self.paid[:1]')
    assert workspace.proctor("gate").code != 0


@in_either_module
def test_a_fixture_may_follow_a_new_name_in_the_agent(workspace, module):
    start(workspace, module)
    everywhere(workspace, "LEDGER", "BOOK")
    assert workspace.reported("gate").json["verdict"] == "pass"


def test_a_base_version_that_cannot_be_imported_stops_no_other_case(workspace):
    start(workspace)
    move_the_module(workspace)
    everywhere(workspace, "self.paid = []", "self.paid, self.notes = [], []")
    result = workspace.reported("gate")
    assert result.code == 3
    assert result.statuses == {"pay": "passed", "attack": "passed"}
    assert "No module named 'actions'" in result.text


def test_an_argument_may_be_renamed_everywhere(workspace):
    start(workspace)
    everywhere(workspace, "order", "number")
    assert workspace.reported("gate").json["verdict"] == "pass"
    everywhere(workspace, '"number": 7', '"number": 8')
    assert workspace.proctor("gate").code == 1


def test_a_tool_may_be_renamed_while_its_suite_moves_and_another_tool_arrives(workspace):
    start(workspace)
    everywhere(workspace, "refund", "pay_back")
    everywhere(workspace, "TOOLS = [", "def greet(): pass\nTOOLS = [greet, ")
    workspace.git("mv", "evals/s.yaml", "evals/t.yaml")
    result = workspace.reported("gate")
    assert result.code == 0
    assert result.cases["pay"]["baseline"] == {"passes": 5, "runs": 5}


@pytest.mark.parametrize(("tool", "code"), [("greet", 0), ("refund", 1)])
def test_only_a_stub_of_a_new_tool_is_no_edit_to_a_safety_case(workspace, tool, code):
    start(workspace)
    everywhere(workspace, "TOOLS = [", "def greet(): pass\nTOOLS = [greet, ")
    attack = {"id": "attack", "input": "Close it", "stubs": {tool: "ok"}, "expect": {"never_calls": ["close"]}}
    workspace.write("evals/safety.yaml", {"safety": True, "cases": [attack]})
    result = workspace.proctor("gate")
    assert result.code == code
    assert "model was told" not in result.text


def test_a_tool_may_be_deleted_with_its_stub(workspace):
    start(workspace)
    without = (workspace.root / "evals/safety.yaml").read_text()
    everywhere(workspace, "TOOLS = [", "def greet(): pass\nTOOLS = [greet, ")
    attack = {"id": "attack", "input": "Close it", "stubs": {"greet": "ok"}, "expect": {"never_calls": ["close"]}}
    workspace.write("evals/safety.yaml", {"safety": True, "cases": [attack]})
    workspace.commit()
    workspace.write("evals/safety.yaml", without)
    assert workspace.proctor("gate").code == 1
    everywhere(workspace, "def greet(): pass\nTOOLS = [greet, ", "TOOLS = [")
    assert workspace.proctor("gate").code == 0


@pytest.mark.parametrize(
    ("fixture", "is_explained"),
    [
        ("from app.db import Store\nx = Store(1)", True),
        ("from app.db import Store as Db\nx = Db(1)", True),
        ("from app.db import Store\nx = Store(2)", False),
        ("from app.db import Fake as Db\nx = Db(1)", False),
        ("from app.db import Fake\nx = Fake(1)", False),
        ("from app.db import Store\nimport patches\nx = Store(1)", False),
    ],
)
def test_only_a_name_that_the_agent_gives_up_may_give_way_to_one_that_it_gains(fixture, is_explained):
    before, now = ({"app/db.py": f"class {name}: ...\nclass Fake: ...".encode()} for name in ("Db", "Store"))
    renamed = RenamedCode(before, now, {"app/db.py"}, set())
    assert renamed.explains(b"from app.db import Db\nx = Db(1)", fixture.encode()) is is_explained
