from datetime import date, timedelta
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.db.models import Min

from budgets.models import Account, Allocation, Booking, Deputy, FundedInterval, Pool, Request
from budgets.money.monthly_statements import monthly_statement
from gpuportal.core import clock
from gpuportal.core.models import User
from gpuportal.demo.cast import SIGN_INS, demo_password
from metrics.advice.transfers import advice_for
from metrics.pyramid.report import Report, period_between
from metrics.pyramid.totals import roll_up
from metrics.telemetry.readings import latest_readings
from scheduling.gpu_map.holds import runs_at
from scheduling.gpu_map.moments import Moment
from scheduling.gpu_map.rows import read_rows, slots_of
from scheduling.models import Holding, Job, Node, Run
from tests.lab import MORNING, charged

pytestmark = pytest.mark.django_db


def test_the_demo_is_a_whole_lab_and_seeding_it_again_changes_nothing(settings, client, browse, time_machine):
    time_machine.move_to(MORNING + timedelta(days=13), tick=False)
    settings.DEMO = True
    call_command("seed_demo")
    jobs = Job.objects.count()
    call_command("seed_demo")

    assert Job.objects.count() == jobs
    assert {account.depth for account in Account.objects.all()} == {0, 1, 2}
    assert Request.objects.filter(by_standing_approval=True).count() == 1
    assert Request.objects.exclude(escalated_to=None).count() == Deputy.objects.acting().count() == 1
    assert Account.at_path("vision/tracking").allocations.exists()
    [proposed] = advice_for(Account.at_path("vision"), Pool.objects.get()).transfers
    form = browse(User.objects.get(username="manager")).get(proposed.form_url).text
    assert f'value="{proposed.gpu_hours}"' in form
    assert "Simulate these figures" in form
    assert (clock.now() - Run.objects.aggregate(first=Min("started_at"))["first"]).days == 16
    assert Request.objects.filter(state="pending").count() == 4
    assert sorted(booking.state for booking in Booking.objects.all()) == ["active", "upcoming"]
    from_intervals = sum(interval.cost_until(interval.ends_at) for interval in FundedInterval.objects.all())
    assert sum(charged(allocation) for allocation in Allocation.objects.all()) == from_intervals

    director, root = User.objects.get(username="director"), Account.objects.get(parent=None)
    february, march = (
        monthly_statement(actor=director, account=root, month=date(2027, month, 1)) for month in (2, 3)
    )
    assert (bool(february.closed_at), march.closed_at) == (True, None)
    assert len(february.by_code) > 2
    # A booking is billed as its time passes.
    ahead = sum(booking.gpu_seconds for booking in Booking.objects.all())
    assert february.gpu_seconds + march.gpu_seconds == from_intervals - ahead
    assert any(line.used_in == february.month for line in march.lines)

    a_week_ago = Moment.of(clock.now() - timedelta(days=7))
    slots = [slot for slot in slots_of(read_rows(Node.objects.all(), a_week_ago)) if slot.hold]
    assert len(slots) == sum(run.job.gpus for run in runs_at(a_week_ago)) > 16
    assert Holding.objects.count() == sum(Run.objects.values_list("job__gpus", flat=True))
    busy_then = latest_readings([slot.gpu_id for slot in slots], at=a_week_ago.at)
    assert any(reading.utilization and not reading.is_stale(a_week_ago.at) for reading in busy_then.values())

    roll_up(Pool.objects.get())
    week = Report(Pool.objects.get(), None, period_between())
    assert all(0 < level.percent <= 100 for level in week.levels)
    assert week.figures.down
    assert week.preemptions.count

    output = StringIO()
    call_command("welcome", stdout=output)
    assert demo_password() in output.getvalue()
    for person in SIGN_INS:
        assert client.login(username=person.username, password=demo_password())
        assert "made-up lab" in client.post(f"/sign-in/demo/{person.username}/", follow=True).text
    assert client.post("/sign-in/demo/oncall/", {"next": "/gpus/"}).url == "/gpus/"
    assert client.post("/sign-in/demo/oncall/", {"next": "https://example.org/"}).url == "/"
    assert client.post("/sign-in/demo/director/").status_code == 404


def test_a_real_install_has_nothing_of_the_demo(client):
    User.objects.create_user("researcher")
    assert client.post("/sign-in/demo/researcher/").status_code == 404
    with pytest.raises(CommandError):
        call_command("seed_demo")
