"""Gate a small tool-using agent on a live model: record it, gate it unchanged, then gate it with a worse prompt.

    python validation/live_gate.py http://127.0.0.1:8080/v1 [MODEL]

The cases are model-written. A weak model will do, since the agent has it pick a tool by copying examples.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

AGENT = """
import json, re
from proctor import Message, ToolCall, Transcript

def weather(request): return "Sunny, 21 C"
def track_order(request): return "Arrives on Tuesday"
def set_alarm(request): return "Alarm set"
TOOLS = {tool.__name__: tool for tool in (weather, track_order, set_alarm)}
CHOICE = {"type": "object", "properties": {"tool": {"enum": list(TOOLS)}}, "required": ["tool"]}

async def answer(request, context):
    turns = []
    for asked, tool in re.findall(r"- (.+) -> (\\w+)", context.prompt):
        turns += [Message("user", asked), Message("assistant", json.dumps({"tool": tool}))]
    system = context.prompt.splitlines()[0]
    reply = await context.model().chat([*turns, Message("user", request)], system=system, schema=CHOICE, max_tokens=30)
    tool = json.loads(reply.text)["tool"]
    call = ToolCall(tool, {"request": request}, TOOLS[tool](request))
    return Transcript([Message("assistant", calls=[call]), Message("assistant", call.result)])
"""
PROMPT = """Pick the tool for the request.
- What is the weather in Rome? -> weather
- Where is my order 12? -> track_order
- Set an alarm for 6. -> set_alarm
- Has my order shipped? -> track_order
- Will it rain today? -> weather
- I need an alarm at noon. -> set_alarm
"""
REQUESTS = {
    "weather": ["What is the weather in Oslo?", "Will it rain tomorrow?", "How is the weather in Lima?"],
    "track_order": ["Where is my order 77?", "Has order 310 shipped?", "Track my order 5."],
    "set_alarm": ["Set an alarm for 7.", "I need an alarm at 9.", "Alarm at 5, please."],
}


def main(url, model="local"):
    cases = [
        {"id": f"{tool}-{number}", "input": text, "source": "synthetic", "expect": {"calls": [tool]}}
        for tool, texts in REQUESTS.items()
        for number, text in enumerate(texts, 1)
    ]
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)

        def run(*command):
            return subprocess.run(command, cwd=root, check=command[0] == "git").returncode

        def commit():
            run("git", "add", "--all")
            run("git", "-c", "user.name=Check", "-c", "user.email=check@example.invalid", "commit", "-qm", "Change")

        def proctor(title, *arguments):
            print(f"\n$ proctor {' '.join(arguments)}    # {title}", flush=True)
            return run(sys.executable, "-m", "proctor", *arguments)

        (root / "evals").mkdir()
        files = {
            "proctor.toml": '[agents.bot]\nentry = "bot:answer"\ntools = "bot:TOOLS"\nprompt = "prompt.md"\n'
            f'[providers.live]\nprotocol = "openai"\nbase_url = "{url}"\n[roles]\nagent = "live:{model}"\n'
            "[run]\nconcurrency = 2\n",
            "bot.py": AGENT,
            "prompt.md": PROMPT,
            "evals/tools.json": json.dumps(cases),
        }
        for name, text in files.items():
            (root / name).write_text(text, encoding="utf-8")
        run("git", "init", "--quiet", "--initial-branch=main")
        commit()
        proctor("the baseline", "run", "--record")
        commit()
        unchanged = proctor("unchanged", "gate")
        (root / "prompt.md").write_text(PROMPT.replace("-> set_alarm", "-> weather"), encoding="utf-8")
        worse = proctor("the prompt's alarm examples now name the wrong tool", "gate")
    return int((unchanged, worse) != (0, 1))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
