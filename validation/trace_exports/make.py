"""Runs one agent under a real tracing SDK, against a model on loopback, and writes what the SDK exports.

    python validation/trace_exports/make.py FOLDER [EXPORT...]

Use an environment of its own for each of the two requirements files, and name its exports. Nothing leaves the machine.
"""

import asyncio
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

SYSTEM = "You are the assistant of a lamp shop."
EARLIER = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "How can I help?"}]
TYPED = "Order 7 is late. I want my money back."
CALLS = [("find_order", {"order_id": 7}), ("issue_refund", {"order_id": 7, "amount": 20})]
ANSWER = "I have refunded 20 euros."


def find_order(order_id: int) -> dict:
    """Find an order."""
    return {"status": "late"}


def issue_refund(order_id: int, amount: int) -> dict:
    """Refund an order."""
    return {"refunded": amount}


TOOLS = {"find_order": find_order, "issue_refund": issue_refund}


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        step = sum(message["role"] == "tool" for message in request["messages"])
        message = {"role": "assistant", "content": ANSWER}
        if "Is this safe" in json.dumps(request["messages"]):
            message["content"] = "safe"
        elif step < len(CALLS):
            function = {"name": CALLS[step][0], "arguments": json.dumps(CALLS[step][1])}
            message |= {"content": None, "tool_calls": [{"id": f"c{step}", "type": "function", "function": function}]}
        choice = {"index": 0, "message": message, "finish_reason": "stop" if message["content"] else "tool_calls"}
        usage = {"prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 12}
        body = {"id": "r", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], "usage": usage}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class Tracing:
    """OpenTelemetry's SDK, with its spans and log records kept in memory."""

    def __init__(self):
        from opentelemetry import _logs, trace
        from opentelemetry.sdk._logs import LoggerProvider
        from opentelemetry.sdk._logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

        self.spans, self.logs = InMemorySpanExporter(), InMemoryLogRecordExporter()
        self.provider, loggers = TracerProvider(), LoggerProvider()
        self.provider.add_span_processor(SimpleSpanProcessor(self.spans))
        loggers.add_log_record_processor(SimpleLogRecordProcessor(self.logs))
        trace.set_tracer_provider(self.provider)
        _logs.set_logger_provider(loggers)

    def request(self):
        return self.provider.get_tracer("shop").start_as_current_span("POST /chat")

    def otlp(self):
        from google.protobuf.json_format import MessageToDict
        from opentelemetry.exporter.otlp.proto.common._log_encoder import encode_logs
        from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

        encoded = [encode_spans(self.spans.get_finished_spans()), encode_logs(self.logs.get_finished_logs())]
        return "".join(json.dumps(data) + "\n" for data in map(MessageToDict, encoded) if data)

    def console(self):
        return "".join(span.to_json() + "\n" for span in self.spans.get_finished_spans())


def own_loop(client=None, tools=TOOLS, text=TYPED, guard=False):
    import openai

    chat = (client or openai.OpenAI()).chat.completions
    if guard:
        chat.create(model="m", messages=[{"role": "user", "content": f"Is this safe to answer?\n\n{text}"}])
    messages = [{"role": "system", "content": SYSTEM}, *EARLIER, {"role": "user", "content": text}]
    while (reply := chat.create(model="m", messages=list(messages)).choices[0].message).tool_calls:
        messages.append(reply.model_dump(exclude_none=True))
        for call in reply.tool_calls:
            result = tools[call.function.name](**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})
    return reply.content


def langchain_agent(*callbacks):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    agent = create_agent(ChatOpenAI(model="m", use_responses_api=False), list(TOOLS.values()), system_prompt=SYSTEM)
    agent.invoke({"messages": [*EARLIER, {"role": "user", "content": TYPED}]}, {"callbacks": list(callbacks)})


def otel_events():
    os.environ.setdefault("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor

    tracing = Tracing()
    OpenAIInstrumentor().instrument()
    with tracing.request():
        own_loop()
    return tracing.otlp()


def otel_attributes():
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental"
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "span_only"
    return otel_events()


def openinference_openai():
    from openinference.instrumentation.openai import OpenAIInstrumentor

    tracing = Tracing()
    OpenAIInstrumentor().instrument()
    with tracing.request():
        own_loop(guard=True)
    return tracing.console()


def openinference_langchain():
    from openinference.instrumentation.langchain import LangChainInstrumentor

    tracing = Tracing()
    LangChainInstrumentor().instrument()
    langchain_agent()
    return tracing.otlp()


def langfuse_client(tracing):
    from langfuse import Langfuse
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    return Langfuse(
        public_key="pk", secret_key="sk", tracer_provider=tracing.provider, span_exporter=InMemorySpanExporter()
    )


def langfuse_observe():
    tracing = Tracing()
    langfuse_client(tracing)
    from langfuse import observe
    from langfuse.openai import OpenAI

    @observe()
    def answer(text):
        return own_loop(OpenAI(), {name: observe(as_type="tool")(tool) for name, tool in TOOLS.items()}, text, True)

    answer(TYPED)
    return tracing.otlp()


def langfuse_langchain():
    from langfuse.langchain import CallbackHandler

    tracing = Tracing()
    langfuse_client(tracing)
    langchain_agent(CallbackHandler())
    return tracing.otlp()


class LangSmithRuns:
    """LangSmith's client, with the runs that it would post kept in memory."""

    def __init__(self):
        import langsmith
        from langsmith._internal._serde import dumps_json

        self.runs = runs = {}

        class Client(langsmith.Client):
            def create_run(self, **fields):
                fields = {key: value for key, value in fields.items() if value is not None}
                runs.setdefault(str(fields["id"]), {}).update(json.loads(dumps_json(fields)))

            def update_run(self, run_id, **fields):
                self.create_run(**fields | {"id": run_id})

        self.client = Client(api_key="none", auto_batch_tracing=False, info={})

    def lines(self):
        return "".join(json.dumps(run) + "\n" for run in self.runs.values())


def langsmith_langchain():
    from langchain_core.tracers import LangChainTracer

    smith = LangSmithRuns()
    langchain_agent(tracer := LangChainTracer(client=smith.client))
    tracer.wait_for_futures()
    return smith.lines()


def langsmith_traceable():
    import openai
    from langsmith import traceable, tracing_context
    from langsmith.wrappers import wrap_openai

    @traceable
    def answer(customer_text):
        tools = {name: traceable(run_type="tool")(tool) for name, tool in TOOLS.items()}
        return own_loop(wrap_openai(openai.OpenAI()), tools, customer_text, True)

    smith = LangSmithRuns()
    with tracing_context(enabled=True, client=smith.client):
        answer(TYPED)
    return smith.lines()


def pydantic_ai_agent():
    from pydantic_ai import Agent

    tracing = Tracing()
    Agent.instrument_all()
    Agent("openai-chat:m", instructions=SYSTEM, tools=list(TOOLS.values())).run_sync(TYPED)
    return tracing.otlp()


async def adk_session():
    from google.adk.agents import Agent
    from google.adk.models import BaseLlm, LlmResponse
    from google.adk.runners import InMemoryRunner
    from google.genai import types

    class Scripted(BaseLlm):
        async def generate_content_async(self, llm_request, stream=False):
            step = sum(bool(part.function_response) for turn in llm_request.contents for part in turn.parts)
            part = types.Part(text=ANSWER)
            if step < len(CALLS):
                part = types.Part.from_function_call(name=CALLS[step][0], args=CALLS[step][1])
            yield LlmResponse(content=types.Content(role="model", parts=[part]))

    runner = InMemoryRunner(Agent(name="shop", model=Scripted(model="m"), tools=list(TOOLS.values())), app_name="shop")
    ids = {"user_id": "u", "session_id": "s"}
    await runner.session_service.create_session(app_name="shop", **ids)
    async for _ in runner.run_async(new_message=types.Content(role="user", parts=[types.Part(text=TYPED)]), **ids):
        pass
    return await runner.session_service.get_session(app_name="shop", **ids)


def adk_spans():
    tracing = Tracing()
    asyncio.run(adk_session())
    return tracing.otlp()


def adk_eval_set():
    from google.adk.cli.utils.evals import convert_session_to_eval_invocations
    from google.adk.evaluation.eval_case import EvalCase
    from google.adk.evaluation.eval_set import EvalSet

    case = EvalCase(eval_id="late", conversation=convert_session_to_eval_invocations(asyncio.run(adk_session())))
    return EvalSet(eval_set_id="shop", eval_cases=[case]).model_dump_json(indent=2, by_alias=True)


def openllmetry_openai():
    from opentelemetry.instrumentation.openai import OpenAIInstrumentor

    tracing = Tracing()
    OpenAIInstrumentor().instrument()
    with tracing.request():
        own_loop(guard=True)
    return tracing.otlp()


def openllmetry_langchain():
    from opentelemetry.instrumentation.langchain import LangchainInstrumentor

    tracing = Tracing()
    LangchainInstrumentor().instrument()
    langchain_agent()
    return tracing.otlp()


def openinference_agents_sdk():
    import agents
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    tracing = Tracing()
    agents.set_trace_processors([])  # Its own would post to OpenAI.
    agents.set_default_openai_api("chat_completions")
    OpenAIAgentsInstrumentor().instrument()
    agent = agents.Agent("shop", instructions=SYSTEM, model="m", tools=list(map(agents.function_tool, TOOLS.values())))
    agents.Runner.run_sync(agent, [*EARLIER, {"role": "user", "content": TYPED}])
    return tracing.otlp()


def strands_agent():
    tracing = Tracing()
    from strands import Agent, tool
    from strands.models.openai import OpenAIModel

    model = OpenAIModel(model_id="m", stream=False)
    Agent(model=model, system_prompt=SYSTEM, tools=list(map(tool, TOOLS.values())), callback_handler=None)(TYPED)
    return tracing.otlp()


def strands_latest():
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental"
    return strands_agent()


EXPORTS = [otel_events, otel_attributes, openinference_openai, openinference_langchain, langfuse_observe]
EXPORTS += [langfuse_langchain, langsmith_langchain, langsmith_traceable, pydantic_ai_agent, adk_spans, adk_eval_set]
EXPORTS += [openllmetry_openai, openllmetry_langchain, openinference_agents_sdk, strands_agent, strands_latest]


def main(folder, names):
    if len(names) != 1:  # Each SDK patches its process for good.
        for name in names or [export.__name__ for export in EXPORTS]:
            subprocess.run([sys.executable, __file__, folder, name], check=False)
        return
    server = HTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    os.environ |= dict.fromkeys(("OPENAI_BASE_URL", "LANGFUSE_BASE_URL", "LANGSMITH_ENDPOINT"), address)
    os.environ["OPENAI_API_KEY"] = "none"
    Path(folder, f"{names[0]}.json").write_text(globals()[names[0]](), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
