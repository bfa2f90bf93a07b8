"""For users' own tests: a scripted model and judge, and a fixture for agents that write files."""

from proctor.testing.scripted import ScriptedJudge, ScriptedModel, with_models
from proctor.testing.temporary import Folder, folder

__all__ = ["Folder", "ScriptedJudge", "ScriptedModel", "folder", "with_models"]
