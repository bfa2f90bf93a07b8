"""The system's Chromium, kept off the network, and the board in a process of its own."""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

CHROMIUM = shutil.which("chromium")
_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[*_FLAGS, "--disable-sync", "--no-first-run"])


@contextmanager
def served(root):
    """Yields the address that `proctor board` prints."""
    command = [sys.executable, "-P", "-m", "proctor", "-C", str(root), "board", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.terminate()
