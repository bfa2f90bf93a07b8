"""A Strands agent, on its default client: Bedrock's Converse through boto3."""

from shop import INSTRUCTIONS, TOOLS
from strands import Agent, tool
from strands.models import BedrockModel

tools = [tool(function) for function in TOOLS]
streaming_model = BedrockModel()
plain_model = BedrockModel(streaming=False)


def ask(question: str, model: BedrockModel) -> str:
    agent = Agent(model=model, system_prompt=INSTRUCTIONS, tools=tools, callback_handler=None)
    return str(agent(question))


def answer(question: str) -> str:
    return ask(question, plain_model)


def answer_streamed(question: str) -> str:
    return ask(question, streaming_model)
