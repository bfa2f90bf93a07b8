from datetime import timedelta, timezone
from email.utils import format_datetime

import pytest

from tests.models.answers.tapes import NOW, THEN, chat, difference, keep, replay, said

TOKYO, HAWAII = timezone(timedelta(hours=9)), timezone(timedelta(hours=-10))

FORMS = {
    "iso": lambda t: t.isoformat(),
    "iso with no zone": lambda t: t.replace(tzinfo=None).isoformat(" ", "seconds"),
    "iso in another zone": lambda t: t.astimezone(TOKYO).isoformat(),
    "javascript": lambda t: t.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
    "date": lambda t: str(t.date()),
    "epoch": lambda t: str(int(t.timestamp())),
    "epoch with a fraction": lambda t: str(t.timestamp()),
    "milliseconds": lambda t: str(int(t.timestamp() * 1000)),
    "words": lambda t: f"{t:%A, %B} {t.day}, {t.year}",
    "words, padded": lambda t: f"{t:%d %b %Y (%a)}",
    "words with a time elsewhere": lambda t: f"{t.astimezone(HAWAII):%A, %B %d, %Y at %I:%M %p}",
    "day first": lambda t: f"{t:%d/%m/%Y}",
    "month first": lambda t: f"{t.month}/{t.day}/{t:%y}",
    "clock": lambda t: f"{t:%H:%M}",
    "clock of twelve hours": lambda t: f"{t:%I:%M %p}".lstrip("0").lower(),
    "mail": format_datetime,
    "ctime": lambda t: t.ctime(),
    "compact": lambda t: f"{t:%Y%m%dT%H%M%SZ}",
}


def prompt(value):
    return chat(f"It is {value}. Be brief.")


@pytest.mark.parametrize("form", FORMS)
def test_the_time_of_the_request_may_differ(form):
    assert difference(prompt(FORMS[form](THEN)), prompt(FORMS[form](NOW))) is None


@pytest.mark.parametrize("form", [form for form in FORMS if "clock" not in form])
@pytest.mark.parametrize("days", [-1, 1])
def test_another_day_is_a_difference(form, days):
    assert difference(prompt(FORMS[form](THEN)), prompt(FORMS[form](NOW + timedelta(days)))).where == "system"


def test_another_form_is_a_difference():
    for old in FORMS:
        for new in FORMS.keys() - {old}:
            assert difference(prompt(FORMS[old](THEN)), prompt(FORMS[new](NOW))), (old, new)


@pytest.mark.parametrize("form", ["iso", "iso with no zone", "date", "words", "clock", "mail"])
def test_another_time_zone_is_a_difference(form):
    assert difference(prompt(FORMS[form](THEN)), prompt(FORMS[form](NOW.astimezone(TOKYO))))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (THEN.date(), ""),
        ("2026-03-01", "2026-03-04"),
        ("2026-03-01", NOW.date()),
        ("December 30, 2019", "January 2, 2019"),
        ("closed on Wednesday", "closed on Saturday"),
        ("open from 09:00", "open from 10:00"),
        (f"{THEN.isoformat()}, and 30 days", f"{NOW.isoformat()}, and 60 days"),
    ],
)
def test_a_fixed_value_that_is_edited_is_a_difference(old, new):
    assert difference(prompt(old), prompt(new))


def test_a_fixed_date_that_was_todays_still_matches_itself():
    assert difference(prompt(f"{THEN.date()}, {THEN}"), prompt(f"{THEN.date()}, {NOW}")) is None


def test_the_machines_own_date_may_differ_unless_its_zone_does():
    kept = keep([(prompt(THEN.astimezone(TOKYO).date()), said())], zone="JST-9")
    assert replay(kept, prompt(NOW.astimezone(TOKYO).date()), zone="JST-9")[1].is_exact
    kept = keep([(prompt(THEN.date()), said())])
    assert not replay(kept, prompt(NOW.astimezone(TOKYO).date()), zone="JST-9")[1].is_exact


def test_the_time_at_which_the_agent_was_loaded_may_differ():
    then, now = THEN - timedelta(minutes=7), NOW - timedelta(minutes=2)
    kept = keep([(prompt(then), said())], loaded=then)
    assert replay(kept, prompt(now), loaded=now)[1].is_exact
