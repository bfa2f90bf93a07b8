"""A crew of one, on CrewAI's own OpenAI client."""

from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool
from shop import INSTRUCTIONS, TOOLS


def build_crew(question: str, *, stream: bool) -> Crew:
    clerk = Agent(
        role="Clerk",
        goal="Help the customer",
        backstory=INSTRUCTIONS,
        tools=[tool(function) for function in TOOLS],
        llm=LLM(model="openai/gpt-4o-mini"),
    )
    task = Task(description=question, expected_output="One sentence.", agent=clerk)
    return Crew(agents=[clerk], tasks=[task], stream=stream)


def answer(question: str) -> str:
    return build_crew(question, stream=False).kickoff().raw


def answer_streamed(question: str) -> str:
    stream = build_crew(question, stream=True).kickoff()
    for _ in stream:
        pass
    return stream.result.raw
