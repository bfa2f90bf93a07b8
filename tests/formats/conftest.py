import shutil
from pathlib import Path

import pytest

SAMPLES = sorted(path.name for path in Path(__file__).parent.glob("v*"))


@pytest.fixture(params=SAMPLES)
def stored(request, workspace):
    """A project with all that one release stored."""
    shutil.copytree(Path(__file__).with_name(request.param), workspace.root, dirs_exist_ok=True)
    (workspace.root / "dot-proctor").rename(workspace.root / ".proctor")
    workspace.write(".proctor/.gitignore", "*\n")
    return workspace
