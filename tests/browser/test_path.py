"""From an empty install to a preempted and resumed job, in Chromium, against the started product."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.steps import follow, press
from tests.portal_process import PortalProcess
from tests.waiting import is_running, wait_for

pytestmark = pytest.mark.browser
PASSWORD = "a long enough phrase"

# Saves on notice but does not exit, and has a child that left its session: only SIGKILL of the tree ends it.
STUBBORN = """\
if [ -e "$GPUPORTAL_CHECKPOINT_DIR/saved" ]; then
  echo "resumed"
  until [ -e finish ]; do echo tick; sleep 0.05; done
  exit 7
fi
echo "gpus=$CUDA_VISIBLE_DEVICES greeting=$GREETING leak=[$GPUPORTAL_DATA_DIR$DATABASE_URL]"
setsid sh -c 'trap "" TERM; echo "child $$"; while :; do sleep 1; done' &
trap 'touch "$GPUPORTAL_CHECKPOINT_DIR/saved"; echo "saving"' TERM
while :; do sleep 1; done
"""


def join(page, link):
    page.goto(link)
    for field in page.get_by_label("New password").all():
        field.fill(PASSWORD)
    press(page, "Save and sign in")
    return page


def set_up(boss, portal):
    """Return the links at which alice and bob choose their passwords."""
    boss.goto(re.search(r"http://\S+/welcome/\S+", portal.output)[0])
    boss.get_by_label("Username").fill("boss")
    boss.get_by_label("Password").fill(PASSWORD)
    press(boss, "Create administrator")
    boss.get_by_label("Virtual GPUs on each").fill("4")
    press(boss, "Create pool")
    boss.get_by_label("Your lab's name").fill("Lab")
    boss.get_by_label("First project").fill("chat")
    press(boss, "Create project")
    boss.get_by_label("Username").fill("alice")
    boss.get_by_label("Trusted").check()
    press(boss, "Add member")
    alices_link = boss.locator(".secret").inner_text()

    follow(boss, "People")
    follow(boss, "Add a person")
    boss.get_by_label("Username").fill("bob")
    boss.get_by_label("Trusted").check()
    press(boss, "Add person")
    bobs_link = boss.locator(".secret").inner_text()
    for name in ("Shares", "Open Lab", "New account"):
        follow(boss, name)
    boss.get_by_label("Name").fill("vision")
    press(boss, "Create")
    boss.get_by_label("Person").fill("bob")
    press(boss, "Add, or change role")

    follow(boss, "Rules")
    follow(boss, "Change settings")
    boss.get_by_label("Shortest slice").fill("5s")
    press(boss, "Save")
    return alices_link, bobs_link


def get_half_the_pool(researcher, boss):
    follow(researcher, "Ask for GPU-hours")
    researcher.get_by_label("GPU-hours").first.fill("1440")
    expect(researcher.get_by_label("What this means")).to_contain_text("2 GPUs")
    researcher.get_by_label("Purpose").fill("Training runs.")
    press(researcher, "Send request")

    follow(boss, "Home")
    follow(boss, "Decide")
    press(boss, "Approve")
    follow(boss, "See the allocation")
    expect(boss.get_by_role("row", name="Grants")).to_contain_text("1,440")


def fill_job(page, command, *, gpus, slice):
    page.goto("/jobs/new/")
    page.get_by_label("Command").fill(command)
    page.get_by_label("GPUs", exact=True).fill(str(gpus))
    page.get_by_role("radio", name="Yes").check()
    page.get_by_role("textbox", name="Slice").fill(slice)
    page.get_by_text("More options").click()
    page.get_by_label("Grace").fill("3s")


def zoom(page):
    page.locator(".plot").scroll_into_view_if_needed()
    box = page.locator(".nsewdrag").first.bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.3, box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.5, box["y"] + box["height"] / 2, steps=5)
    page.mouse.up()


def test_from_a_budget_request_to_a_resumed_job(new_page, tmp_path):
    with PortalProcess() as portal:
        boss = new_page(portal)
        alice, bob = (join(new_page(portal), link) for link in set_up(boss, portal))
        get_half_the_pool(alice, boss)
        get_half_the_pool(bob, boss)

        # bob takes the whole pool. The form prices the slice while he types, and leaves his typing alone.
        fill_job(bob, STUBBORN, gpus=4, slice="9")
        expect(bob.locator("#quote")).to_contain_text("Add a unit")
        bob.get_by_role("textbox", name="Slice").focus()
        bob.keyboard.press("End")
        bob.keyboard.type("s")
        expect(bob.locator("#quote")).to_contain_text("0.01 GPU-hours for the slice")
        expect(bob.locator("#quote")).to_contain_text("any moment")
        expect(bob.get_by_role("textbox", name="Slice")).to_be_focused()
        bob.get_by_label("Working directory").fill(str(tmp_path))
        bob.get_by_label("Environment").fill("GREETING=hello")
        press(bob, "Submit job")

        # From here on bob's page is never reloaded: all that it shows arrives live.
        log = bob.locator("[data-log]")
        expect(log).to_contain_text(re.compile(r"gpus=(VIRTUAL[^,]+,){3}VIRTUAL\S+ greeting=hello leak=\[\]"))
        expect(log).to_contain_text("child")
        child = int(re.search(r"child (\d+)", log.inner_text())[1])

        # boss is still on the allocation's page. Its figures move, and his zoom stays.
        whole_period = boss.evaluate("document.querySelector('.plot').layout.xaxis.range")
        zoom(boss)
        zoomed = boss.evaluate("document.querySelector('.plot').layout.xaxis.range")
        assert zoomed != whole_period
        expect(boss.locator("#used")).not_to_have_text("0")
        boss.wait_for_event("response", lambda response: response.url.endswith("/plot/"))

        fill_job(alice, f"until [ -e {tmp_path}/release ]; do sleep 0.1; done", gpus=2, slice="1h")
        press(alice, "Submit job")
        expect(log).to_contain_text("saving")
        expect(alice.locator("#status")).to_contain_text("left of its slice")
        expect(bob.locator("#runs")).to_contain_text("Preempted for alice’s job #2")
        expect(bob.locator("#runs")).to_contain_text("exit code 137")
        assert not is_running(child)
        assert boss.evaluate("document.querySelector('.plot').layout.xaxis.range") == zoomed

        follow(boss, "GPUs")
        expect(boss.locator("a.who")).to_contain_text("alice")
        expect(boss.locator(".node")).to_contain_text("Virtual GPU")
        follow(boss, "Jobs")
        expect(boss.get_by_label("Waiting jobs")).to_contain_text("Job #1")

        (tmp_path / "release").touch()
        expect(log).to_contain_text("resumed")
        expect(boss.get_by_label("Waiting jobs")).to_contain_text("No job is waiting")

        # The log follows its end, until its reader scrolls up. A refresh keeps that, and the focus.
        wait_for(lambda: log.evaluate("log => log.scrollTop") > 100)
        log.evaluate("log => log.scrollTop = 20")
        bob.get_by_role("button", name="Test preemption").focus()
        for _ in range(2):
            bob.wait_for_event("response", lambda response: response.url.endswith("/jobs/1/"))
        assert log.evaluate("log => log.scrollTop") == 20
        expect(bob.get_by_role("button", name="Test preemption")).to_be_focused()

        # The job ends while the portal is down, and its exit code is not lost.
        portal.stop()
        expect(bob.locator("#offline")).to_be_visible()
        (tmp_path / "finish").touch()
        portal.start()
        expect(bob.locator("#status")).to_contain_text("exit code 7")
        expect(bob.locator("#offline")).to_be_hidden()
