"""A small project to grow."""

import json

from proctor.curate.candidates import Candidate, Candidates
from proctor.project.project import Project

BOT = """
    import json

    def find_order(order_id): ...
    def issue_refund(order_id, amount=0): ...
    TOOLS = [find_order, issue_refund]

    def answer(text):
        if "boom" in text:
            raise KeyError("boom")
        tool = "issue_refund" if "money" in text else "find_order"
        call = {"id": "1", "function": {"name": tool, "arguments": json.dumps({"order_id": 7})}}
        return [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": "ok"},
            {"role": "assistant", "content": "It comes on Tuesday."},
        ]
"""
ORDERS = """
    # Orders, as people ask about them.
    cases:
      - id: late   # the first bug
        input: Where is order 7?
        expect: {calls: [find_order]}
"""


def shop(workspace, config=""):
    workspace.agent(BOT, 'tools = "bot:TOOLS"\n' + config)
    workspace.write("evals/orders.yaml", ORDERS)
    return Project(workspace.root)


def offer(workspace, id, input, expect=None, suite="orders", case=None, **more):
    case = {"id": id, "input": input, "source": "synthetic", **(case or {})} | ({"expect": expect} if expect else {})
    Candidates(Project(workspace.root)).save([Candidate(suite=suite, id=id, case=case, **more)])


def cases(workspace, suite="orders"):
    project = Project(workspace.root)
    assert not project.loader.problems
    return {item.case.id: item.case for item in project.suites[suite].selections}


def waiting(workspace):
    return Candidates(Project(workspace.root)).all()


def json_lines(workspace, name, records):
    return workspace.write(name, "".join(json.dumps(record) + "\n" for record in records))
