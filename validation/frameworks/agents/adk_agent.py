"""A Google ADK agent, on its native Gemini client."""

from google.adk.agents import Agent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.runners import InMemoryRunner
from google.genai import types
from shop import INSTRUCTIONS, TOOLS

clerk = Agent(
    name="clerk",
    model="gemini-2.5-flash",
    instruction=INSTRUCTIONS,
    tools=TOOLS,
    on_tool_error_callback=lambda tool, args, tool_context, error: {"error": str(error)},
)
runner = InMemoryRunner(clerk)


async def ask(question: str, mode: StreamingMode) -> str:
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="customer")
    events = runner.run_async(
        user_id="customer",
        session_id=session.id,
        new_message=types.UserContent(question),
        run_config=RunConfig(streaming_mode=mode),
    )
    replies = [event.content async for event in events if event.is_final_response() and event.content]
    return "".join(part.text or "" for part in replies[-1].parts)


async def answer(question: str) -> str:
    return await ask(question, StreamingMode.NONE)


async def answer_streamed(question: str) -> str:
    return await ask(question, StreamingMode.SSE)
