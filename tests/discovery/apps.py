"""Small apps as people lay them out. Each has the tools find_order and issue_refund, and a refund leaves a file."""

SHOP = '''
    from pathlib import Path

    def find_order(order_id: int) -> dict:
        """Look up an order. It may take a while."""
        return {"arrives": "Tuesday"}

    def issue_refund(order_id: int) -> str:
        """Pay an order back."""
        Path("refunded").touch()
        return "Done."
'''
SCHEMAS = """
    ORDER = {"type": "object", "properties": {"order_id": {"type": "integer"}}, "required": ["order_id"]}
    TOOLS = [
        {"type": "function", "function": {"name": "find_order", "description": "Find an order.", "parameters": ORDER}},
        {"type": "function", "function": {"name": "issue_refund", "description": "Refund.", "parameters": ORDER}},
    ]
"""
LOOP = """
        while True:
            reply = client.chat.completions.create(model="m", messages=messages, tools=TOOLS).choices[0].message
            if not reply.tool_calls:
                return reply.content
            messages.append(reply.model_dump(exclude_none=True))
            for call in reply.tool_calls:
                result = HANDLERS[call.function.name](**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})
"""
CLIENT = """
    import json
    from openai import OpenAI
    from shop import find_order, issue_refund

    client = OpenAI()
    HANDLERS = {"find_order": find_order, "issue_refund": issue_refund}
"""
FUNCTION = (
    CLIENT
    + SCHEMAS
    + """
    def answer(question):
        messages = [{"role": "user", "content": question}]"""
    + LOOP
)
NODE_LOOP = """
    // Don't let this comment's quote, or a { brace, mislead the reader.
    const parameters = { type: "object", properties: { order_id: { type: "integer" } }, required: ["order_id"] };
    const tools = [
      { type: "function", function: { name: "find_order", description: "Look up an order.", parameters } },
      { type: "function", function: { name: 'issue_refund', description: `Pay it back.`, parameters } },
    ];

    async function reply(question) {
      const messages = [{ role: "user", content: question }];
      for (;;) {
        const response = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
          method: "POST",
          headers: { "content-type": "application/json" },
          body: JSON.stringify({ model: "m", messages, tools }),
        });
        const { message } = (await response.json()).choices[0];
        if (!message.tool_calls) return message.content;
        messages.push(message);
        for (const { id } of message.tool_calls) messages.push({ role: "tool", tool_call_id: id, content: "ok" });
      }
    }
"""

APPS = {
    "handoffs in a subfolder, with a context": {
        "back-end/__init__.py": "",
        "back-end/desk/__init__.py": "",
        "back-end/desk/shop.py": SHOP,
        "back-end/desk/context.py": """
            from pydantic import BaseModel, ConfigDict, Field
            from sqlite3 import Connection

            class Customer(BaseModel):
                name: str
                visits: list[str] = Field(default_factory=list)

            class Desk(BaseModel):
                model_config = ConfigDict(arbitrary_types_allowed=True)
                customer: Customer
                database: Connection
        """,
        "back-end/desk/agents.py": """
            from agents import Agent, GuardrailFunctionOutput, Runner, function_tool, handoff, input_guardrail
            from . import shop
            from .context import Desk

            def instructions(wrapper, agent):
                return f"You serve {wrapper.context.customer.name}."

            checker = Agent(name="Checker", model="m")

            @input_guardrail
            async def guard(wrapper, agent, input):
                await Runner.run(checker, "Is this fine?")
                return GuardrailFunctionOutput(None, False)

            tools = [function_tool(shop.find_order), function_tool(shop.issue_refund)]
            orders = Agent[Desk](name="Orders", model="m", tools=tools)
            front = Agent[Desk](name="Front", model="m", instructions=instructions, input_guardrails=[guard])
            front.handoffs = [handoff(agent=orders)]
            orders.handoffs.append(front)
        """,
        "back-end/server.py": """
            from agents import Runner
            from desk.agents import front

            async def respond(message: str):
                return await Runner.run(front, message)
        """,
    },
    "Pydantic AI with decorated tools": {
        "src/bot/__init__.py": "",
        "src/bot/shop.py": SHOP,
        "src/bot/agent.py": '''
            from dataclasses import dataclass
            from pydantic_ai import Agent, RunContext
            from bot import shop

            @dataclass
            class Deps:
                customer_id: int

            agent = Agent("openai-chat:m", deps_type=Deps, tools=[shop.issue_refund])

            @agent.instructions
            def greet(ctx: RunContext[Deps]):
                return f"You serve customer {ctx.deps.customer_id}."

            @agent.tool(name="find_order")
            def look(ctx: RunContext[Deps], order_id: str) -> str:
                """Look up an order."""
                return "Tuesday"
        ''',
    },
    "a LangChain factory": {
        "shop.py": SHOP,
        "app.py": """
            from langchain.agents import create_agent
            from shop import *

            def build(model="openai:m"):
                return create_agent(model, [find_order] + [issue_refund])
        """,
    },
    "a graph that runs its own tools, and has no messages": {
        "shop.py": SHOP,
        "flow.py": """
            from typing import TypedDict
            from langchain_core.tools import tool
            from langchain_openai import ChatOpenAI
            from langgraph.graph import StateGraph
            import shop

            find, refund = None, None
            find = tool(shop.find_order)
            refund = tool(shop.issue_refund)

            class State(TypedDict):
                language: str
                question: str
                answer: str

            def work(state):
                reply = ChatOpenAI(model="m").bind_tools([find, refund]).invoke(state["question"])
                tools = {"find_order": find, "issue_refund": refund}
                return {"answer": reply.text or str([tools[c["name"]].invoke(c).content for c in reply.tool_calls])}

            graph = StateGraph(State)
            graph.add_node(work).set_entry_point("work")
            graph = graph.compile()
        """,
    },
    "a function on a client": {"services/bot/shop.py": SHOP, "services/bot/loop.py": FUNCTION},
    "a method that takes the messages": {
        "shop.py": SHOP,
        "1-first try.py": CLIENT + SCHEMAS + """
    class Clerk:
      def __init__(self, user_id: str): ...

      def chat(self, messages):""" + LOOP,
    },
    "a script that runs as it is imported": {
        "bin/shop.py": SHOP,
        "bin/ask.py": FUNCTION + "\n    import sys\n    print(answer(sys.argv[1]))",
    },
    "a function that opens a file beside it": {
        "bot/shop.py": SHOP,
        "bot/prompt.md": "Be brief.",
        "bot/loop.py": FUNCTION + "\n    PROMPT = open('prompt.md').read()",
    },
    "a function beside evals of another kind": {"shop.py": SHOP, "loop.py": FUNCTION, "evals/score.py": "1 / 0"},
    "a Node program": {
        "bot/package.json": {"type": "module"},
        "bot/lib/loop.js": NODE_LOOP + "\n    export { reply };",
        "bot/cli.js": 'import { reply } from "./lib/loop.js";\nconsole.log(await reply(process.argv[2]));',
    },
    "a CommonJS function": {"bot/package.json": {}, "bot/loop.js": NODE_LOOP + "\n    module.exports = { reply };"},
}  # fmt: skip
