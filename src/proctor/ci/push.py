"""`proctor ci push`: sends recorded runs to the data branch, with the token that the CI job has."""

import base64
import os

from proctor.baselines.data_branch import push_new_records
from proctor.ci.forge import current_forge
from proctor.project.project import Project


def push_records(project: Project, remote: str = "origin") -> list[str]:
    """Push the recorded runs that the data branch lacks, and return their files."""
    environment = {"GIT_TERMINAL_PROMPT": "0"}
    forge = current_forge()
    if forge and forge.server_url() and forge.push_token():
        remote = forge.push_address(remote)
        environment |= _git_credentials(forge.server_url(), forge.push_token())
    return push_new_records(project, remote, environment)


def _git_credentials(server: str, token: str) -> dict[str, str]:
    """Make the variables with which git sends `token` to `server` alone. Unlike a setting, they are in no file."""
    secret = base64.b64encode(f"x-access-token:{token}".encode()).decode()
    headers = ["", f"Authorization: Basic {secret}"]  # the empty value drops any header that the checkout left
    first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    variables = {"GIT_CONFIG_COUNT": str(first + len(headers))}
    for number, header in enumerate(headers, first):
        variables[f"GIT_CONFIG_KEY_{number}"] = f"http.{server}/.extraheader"
        variables[f"GIT_CONFIG_VALUE_{number}"] = header
    return variables
