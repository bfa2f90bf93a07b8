"""For users' own tests: a scripted model and judge, a fixture for agents that write files, and `Missing`."""

from proctor.agents.missing import Missing
from proctor.testing.scripted import ScriptedJudge, ScriptedModel, with_models
from proctor.testing.temporary import Folder, folder

__all__ = ["Folder", "Missing", "ScriptedJudge", "ScriptedModel", "folder", "with_models"]
