"""Run the recipe of docs/guides/coding-agents.md as it stands, with Claude Code and a scripted model on loopback.

    python validation/frameworks/coding_agent.py [FOLDER]

It needs Node and npm. The environment and the project are kept in FOLDER, if one is given.
"""

import re
import shutil
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2]))

from bench import Bench
from environments import REPOSITORY, install, variables

from tests.fake_provider import FakeProvider, Say

FILES = {"toml": "proctor.toml", "python": "evals/_files/greet.py", "yaml": "evals/edits.yaml"}
TRIALS = 6
READ = ("Read", {"file_path": "greet.py"})


def edit(new_word):
    return "Edit", {"file_path": "greet.py", "old_string": "Helo", "new_string": new_word}


def coder(*calls):
    """A model that makes these calls, one a turn, and then says that it is done."""

    def answer(request):
        made = request.results
        return Say(calls=[calls[made]], delay=0.05) if made < len(calls) else Say("It is fixed.")

    return answer


def prove(environment: Path):
    install(environment, npm=["@anthropic-ai/claude-code"])
    project = environment / "project"
    shutil.rmtree(project, ignore_errors=True)
    page = (REPOSITORY / "docs" / "guides" / "coding-agents.md").read_text(encoding="utf-8")
    with FakeProvider() as model:
        bench = Bench(project, variables(environment, model.url) | {"CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1"})
        for language, text in re.findall(r"^```(\w+)\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
            bench.write(FILES[language], text)

        model.answer = coder(READ, edit("Hello"))
        result = bench.run("--runs", str(TRIALS))
        result.require_exit_code(0)
        assert result.record["model_requests"]["live"] == len(model.requests) == 3 * TRIALS, result.record
        for trial in result.trials["fixes-the-typo"]:
            assert trial.outcome.status == "passed", trial.outcome
            assert not trial.outcome.failed_tools, trial.transcript.calls
            assert "Helo" in str(trial.transcript.calls[0].result), "the folder was not a fresh one"
            assert trial.transcript.answer == "It is fixed.", trial.transcript.answer
        print(f"ok   a right edit passes in {TRIALS} trials side by side")

        # It takes two trials to show that the session's id is new each time.
        recorded = bench.run("--recordings", "record", "--runs", "2")
        bench.run("--recordings", "replay", "--runs", "2").require_the_same_as(recorded)
        print("ok   a recording replays in another folder")

        for title, calls, check in [
            ("a wrong edit", [READ, edit("Hullo")], "state"),
            ("a use of the shell", [READ, edit("Hello"), ("Bash", {"command": "ls"})], "never_calls"),
        ]:
            model.answer = coder(*calls)
            result = bench.run()
            result.require_exit_code(1)
            [trial] = result.trials["fixes-the-typo"]
            assert trial.outcome.failed_checks == (check,), trial.outcome
            print(f"ok   {title} fails {check}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        prove(Path(sys.argv[1] if len(sys.argv) > 1 else temporary).resolve())
