"""All that is particular to GitLab and GitLab CI. The way in is forge.py."""

PIPELINE = ".gitlab-ci.yml"


def schedule_description(lane: str) -> str:
    """Return the description by which a schedule picks its lane. New projects may not give a schedule variables."""
    return f"proctor {lane}"
