"""Install the lowest versions that pyproject.toml allows, and run a quick part of the tests on them.

    python validation/lowest_versions.py

The core comes first, alone, which also shows that it needs no vendor's SDK. Then come the oldest SDKs, which are built
on httpx. The extras for agent frameworks are not covered.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
TEST_TOOLS = ("hypothesis==", "openpyxl==", "pytest==")

# Between them these use every dependency of the core.
CORE_TESTS = [
    "tests/board/test_server.py",
    "tests/cases",
    "tests/checks",
    "tests/ci/test_comment.py::test_a_failure_to_post_is_retried_or_told_and_never_an_exit_code",
    "tests/cli",
    "tests/files",
    "tests/models/test_addresses.py",
    "tests/models/test_forwarding.py",
    "tests/models/test_model.py",
    "tests/models/test_route.py",
    "tests/models/test_spending.py",
    "tests/report/test_reports.py",
    "tests/stats/test_summary.py",
]
SDK_TESTS = ["tests/agents/test_mcp.py", "tests/models/test_transport.py"]


def run(*command):
    # uv otherwise trusts only its own certificates, and not those that pip uses on this machine.
    environment = {"UV_SYSTEM_CERTS": "1", **os.environ}
    if code := subprocess.run(command, cwd=REPOSITORY, env=environment).returncode:
        sys.exit(code)


def main():
    pins = (REPOSITORY / "constraints.txt").read_text(encoding="utf-8").splitlines()
    tools = [pin for pin in pins if pin.startswith(TEST_TOOLS)]
    uv = [sys.executable, "-m", "uv", "--quiet"]
    with tempfile.TemporaryDirectory() as folder:
        python = Path(folder, "Scripts" if os.name == "nt" else "bin", "python")
        run(*uv, "venv", "--python", sys.executable, folder)
        install = [*uv, "pip", "install", "--python", python, "--resolution=lowest-direct", "--compile-bytecode"]
        for package, tests in ((".", CORE_TESTS), (".[openai,anthropic,mcp]", SDK_TESTS)):
            print(f"== The lowest versions of {package}", flush=True)
            run(*install, "--editable", package, *tools)
            run(python, "-m", "pytest", "--quiet", *tests)


if __name__ == "__main__":
    main()
