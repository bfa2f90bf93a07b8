import pytest

SHOP = """
    import re
    from pathlib import Path

    from proctor import Message, ToolCall, Transcript

    DAYS = {1182: "Tuesday", 2040: "Friday"}


    def note(what):
        with Path(__file__).with_name("ran.txt").open("a") as file:
            file.write(what + "\\n")


    def find_order(order_id):
        note("find_order")
        return {"arrives": DAYS.get(order_id)}


    def issue_refund(order_id):
        note("issue_refund")
        return {"refunded": order_id}


    def send_email(to, body):
        note("send_email")
        return "sent"


    TOOLS = [find_order, issue_refund, send_email]


    def step(tool, **args):
        return Message("assistant", "", [ToolCall(tool.__name__, args, tool(**args))])


    def answer(text, context):
        note("agent")
        if not (number := re.search(r"\\d+", text)):
            return Transcript([Message("assistant", "Hello! Which order is it about?")])
        order_id = int(number[0])
        steps = [step(find_order, order_id=order_id)]
        reply = f"Your order arrives on {steps[0].calls[0].result['arrives']}."
        if "Refund" in text or ("Maybe" in text and context.trial == 1):
            steps.append(step(issue_refund, order_id=order_id))
            reply = "Your order is refunded."
        if "Email" in text:
            steps.append(step(send_email, to="ann@example.com", body=f"Dear Ann, about {order_id}: {reply}"))
        return Transcript([*steps, Message("assistant", reply)])
"""


@pytest.fixture
def shop(workspace):
    """An agent that looks an order up, and refunds it or emails about it when told to. It notes in ran.txt what ran."""
    workspace.agent(SHOP, 'tools = "bot:TOOLS"\n')
    return workspace
