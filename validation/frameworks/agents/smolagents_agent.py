"""The tool-calling agent of smolagents, on the OpenAI SDK."""

from shop import INSTRUCTIONS, TOOLS
from smolagents import LogLevel, OpenAIModel, ToolCallingAgent, tool

model = OpenAIModel("gpt-4o-mini")
tools = [tool(function) for function in TOOLS]


def ask(question: str, *, stream: bool) -> str:
    agent = ToolCallingAgent(
        tools, model, instructions=INSTRUCTIONS, stream_outputs=stream, verbosity_level=LogLevel.OFF
    )
    return str(agent.run(question))


def answer(question: str) -> str:
    return ask(question, stream=False)


def answer_streamed(question: str) -> str:
    return ask(question, stream=True)
