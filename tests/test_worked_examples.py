"""The numbers in docs/tutorial/worked-examples.md are what the scheduler comes to."""

from budgets.accounting.funds import load_funds
from gpuportal.core import clock
from gpuportal.manual.pages import DOCS_DIR
from scheduling.selectors.standings import standings
from scheduling.services.jobs import cancel_job
from tests.lab import HOUR, charged, last_run, state

PAGE = (DOCS_DIR / "tutorial/worked-examples.md").read_text()


def test_the_charge(lab):
    _, allocation = lab.fund_halves()
    assert f"granted {allocation.granted // HOUR:,} GPU-hours" in PAGE
    job = lab.start(lab.bob, gpus=4, slice="2h")
    set_aside = allocation.granted - load_funds(lab.pool, clock.now())[lab.vision.pk].free_balance
    assert f"= {set_aside / HOUR:.2f} GPU-hours are set aside" in PAGE

    lab.wait("3h")
    cancel_job(actor=lab.bob, job=job)
    lab.dispatch()
    assert last_run(job).noticed_at
    lab.sleep("45s")
    lab.cluster.exit(job, code=143)
    lab.dispatch()

    cost = charged(allocation)
    left = (allocation.granted - cost) / HOUR
    assert f"= {cost:,} GPU-seconds, or {cost / HOUR:.2f} GPU-hours, and {left:,.2f} are left" in PAGE


def test_the_standing(lab):
    def standing_of(project):
        return next(f"{row.standing:.2f}" for row in standings(lab.pool) if row.account == project)

    lab.fund_halves()
    lab.start(lab.alice, gpus=4)
    visions = [lab.start(lab.bob, gpus=4) for _ in range(3)]
    lab.wait("7d")
    assert f"2,016 / 1,344 = {standing_of(lab.vision)}" in PAGE
    assert f"672 / 1,344 = {standing_of(lab.chat)}" in PAGE

    job = lab.submit(lab.alice, gpus=4, slice="2h")
    lab.dispatch()
    (victim,) = (each for each in visions if last_run(each).noticed_at)
    lab.cluster.exit(victim, code=143)
    lab.dispatch()
    lab.dispatch()
    assert state(job) == "running"
    assert f"680 / 1,344 = {standing_of(lab.chat)}" in PAGE
