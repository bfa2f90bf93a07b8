"""An environment for each agent, with Proctor beside it, and the variables that keep the agent on loopback."""

import json
import os
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parents[1]
PINNED_ON = "2027-01-02"
NPM_VERSIONS = json.loads((HERE / "package.json").read_text(encoding="utf-8"))["dependencies"]
SIX_MONTHS_AGO = str(date.today() - timedelta(days=183))
# uv otherwise trusts only its own certificates, and not those that pip uses on this machine.
UV = [sys.executable, "-m", "uv", "--quiet", "--system-certs"]

NO_CALLS_HOME = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "DISABLE_AUTOUPDATER": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OTEL_SDK_DISABLED": "true",
}
DUMMY_KEYS = dict.fromkeys(
    ["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "unused"
)


def install(folder: Path, *, pypi=(), npm=(), old=False):
    """Make or update the environment in `folder`. An `old` one has the versions of six months ago."""

    def run(*command):
        subprocess.run(command, check=True)

    run(*UV, "venv", "--allow-existing", "--python", sys.executable, folder)
    uv_install = [*UV, "pip", "install", "--python", folder]
    day = SIX_MONTHS_AGO if old else PINNED_ON
    if pypi:
        run(*uv_install, *pypi, "--exclude-newer", day, *([] if old else ["--constraint", HERE / "constraints.txt"]))
    if npm:
        wanted = [name if old else f"{name}@{NPM_VERSIONS[name]}" for name in npm]
        run("npm", "install", "--silent", "--no-audit", "--prefix", folder, "--before", f"{day}T23:59Z", *wanted)
    run(*uv_install, "--reinstall-package", "proctor-evals", REPOSITORY)


def variables(folder: Path, url: str):
    """All that an agent's process gets. None of the caller's keys or settings reach it, and every model is at `url`."""
    programs = [str(folder / "bin"), str(folder / "node_modules" / ".bin"), os.environ["PATH"]]
    addresses = {
        "OPENAI_BASE_URL": f"{url}/v1",
        "ANTHROPIC_BASE_URL": url,
        "GOOGLE_GEMINI_BASE_URL": url,
        "AWS_ENDPOINT_URL": url,
    }
    # Fewer attempts only make an outage quicker to reach.
    aws = {"AWS_REGION": "us-west-2", "AWS_MAX_ATTEMPTS": "2"}
    places = {"PATH": os.pathsep.join(programs), "HOME": str(folder / "home")}
    return places | NO_CALLS_HOME | DUMMY_KEYS | addresses | aws
