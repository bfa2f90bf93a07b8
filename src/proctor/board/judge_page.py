"""What the Judge page shows: today's judge as `proctor calibrate` and the gate find it, and then earlier ones."""

from msgspec import Struct

from proctor.calibration.between_people import BetweenPeople, between_people
from proctor.calibration.labels import Labels
from proctor.calibration.status import Calibration, calibration_of, earlier_judges
from proctor.judge.judge import ROLE
from proctor.project.project import Project


class JudgeStanding(Struct):
    """How a project's judges stand against its labels."""

    labels: Labels
    today: Calibration | None
    """None if the project has no judge."""
    earlier: list[Calibration]
    between_people: BetweenPeople | None


def judge_standing(project: Project) -> JudgeStanding:
    labels, settings = Labels.to_show(project), project.config.calibration
    policy = None if project.config.table.problems([ROLE]) else project.judge().policy
    today = calibration_of(labels, policy, settings) if policy else None
    return JudgeStanding(labels, today, earlier_judges(labels, policy, settings), between_people(labels))
