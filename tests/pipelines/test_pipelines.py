"""Several named steps in one call, and their page."""

import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from gpuportal import limits
from scheduling.dependencies.progress import latest_tries
from scheduling.models import Dependency, Job, Pipeline, Sweep
from scheduling.pipelines.graph import BOX_HEIGHT, BOX_WIDTH, graph_of
from scheduling.pipelines.summary import summarise_pipelines
from scheduling.services import pipelines
from tests.lab import news, state

from .helpers import end, folders, pipeline_of, variables

ROUTE = "/api/v1/pipelines/"
STEP = {"pool": "h100", "command": "work", "slice": "1h"}
# Not in the order in which they run.
STEPS = {
    "evaluate": STEP | {"after": ["Prepare_Data"], "after_any": ["train"]},
    "train": STEP | {"after": ["prepare-data"], "variations": [{}, {}, {}], "max_running": 2},
    "prepare-data": STEP,
}


def jobs_of(pipeline, name):
    return list(latest_tries([pipeline.steps.get(name=name).ref]).order_by("id"))


def test_the_steps_run_in_order_and_each_finds_its_parents_by_name(lab, api):
    client = api(lab.bob)
    made = client.post(ROUTE, {"name": "study", "steps": STEPS}).json()
    assert [(step["name"], step["status"]) for step in made["steps"]] == [
        ("prepare-data", "waiting"),
        ("train", "blocked"),
        ("evaluate", "blocked"),
    ]
    (prepare,), train, (evaluate,) = (jobs_of(Pipeline.objects.get(), step["name"]) for step in made["steps"])

    lab.dispatch()
    end(lab, prepare)
    assert client.get(f"{ROUTE}{made['id']}/").json()["statuses"] == {
        "finished": 1,
        "running": 2,
        "waiting": 1,
        "blocked": 1,
    }
    end(lab, train[0], code=1)
    end(lab, *train[1:])

    given = variables(lab, evaluate)
    assert given["GPUPORTAL_PARENTS_OF_PREPARE_DATA"] == folders(prepare)
    assert given["GPUPORTAL_PARENTS_OF_TRAIN"] == folders(*train[1:])
    assert len(client.get("/api/v1/jobs/", {"pipeline": made["id"]}).json()["results"]) == 5


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        (
            {"a": {"after": ["c"]}, "b": {"after": ["a"]}, "c": {"after_any": ["b"]}, "d": {}},
            "form a cycle, so none could start: a waits for c, which waits for b, which waits for a.",
        ),
        ({"a": {"after": ["a"]}}, "cycle, so none could start: a waits for a."),
        (
            {"train": {}, "b": {"after": ["trian"]}},
            "b waits for “trian”, and there is no such step. Did you mean train?",
        ),
        ({"a": {}, "b": {"after": ["a", 999]}}, "The step b, after: There is no job 999."),
        ({"a": {}, "b": {"after": ["a"], "gpus": 999}}, "The step b, gpus: The largest such job"),
        ({"a": {}, "b": {"slice": "soon"}}, "The step b, slice: "),
        ({"a": {"gups": 1}}, "The step a, gups: There is no such field."),
        ({"a": {"max_running": 2}}, "The step a, max_running: Only a sweep takes it."),
        ({"a": {}, "b": {"project": "language/chat"}}, "The step b: Only people in"),
        ({"12": {}}, "“12” is no name for a step."),
        ({"a-b": {}, "A_b": {}}, "The steps a-b and A_b need names that differ more."),
        ({}, "1 to 100 steps"),
        ({f"s{number}": {} for number in range(limits.PIPELINE_STEPS + 1)}, "1 to 100 steps"),
        (
            {f"s{last}": {"after": [f"s{each}" for each in range(last)]} for last in range(46)},
            "at most 1,000 parents",
        ),
    ],
)
def test_a_faulty_pipeline_is_refused_by_name_and_nothing_is_stored(lab, api, steps, cause):
    answer = api(lab.bob).post(ROUTE, {"steps": {name: STEP | step for name, step in steps.items()}})
    assert cause in answer.json()["error"]["message"]
    assert not any(model.objects.exists() for model in (Job, Pipeline))


def test_a_fault_while_it_is_stored_leaves_nothing(lab, monkeypatch):
    monkeypatch.setattr(pipelines, "store_job", lambda job: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        pipeline_of(lab, a={"variations": [{}]}, b={"after": ["a"]})
    assert not any(model.objects.exists() for model in (Job, Sweep, Pipeline, Dependency))


def test_a_repeated_call_makes_one_pipeline_and_a_check_makes_none(lab, api):
    client = api(lab.bob)
    checked = client.post(f"{ROUTE}check/", {"steps": STEPS}).json()
    assert [(step["name"], step["jobs"], step["after_any"]) for step in checked] == [
        ("prepare-data", 1, []),
        ("train", 3, []),
        ("evaluate", 1, ["train"]),
    ]
    answers = [
        client.post(ROUTE, {"steps": STEPS}, headers={"Idempotency-Key": "k"}).json() for _ in range(2)
    ]
    assert answers[0] == answers[1]
    assert (Pipeline.objects.count(), Job.objects.count()) == (1, 5)


def test_cancelling_the_rest_starts_nothing_and_all_of_it_can_be_run_again(lab):
    pipeline = pipeline_of(lab, a={}, b={"after": ["a"]}, c={"after_any": ["b"]}, d={"after": ["c"]})
    lab.dispatch()
    end(lab, *jobs_of(pipeline, "a"))

    assert pipelines.cancel_pipeline(actor=lab.bob, pipeline=pipeline) == 3
    lab.dispatch()
    end(lab, *jobs_of(pipeline, "b"), code=143)
    assert [state(*jobs_of(pipeline, name)) for name in "abcd"] == ["finished", *["cancelled"] * 3]
    assert not [text for text in news(lab.bob) if "cannot start" in text]

    assert pipelines.retry_pipeline(actor=lab.bob, pipeline=pipeline) == []
    assert len(pipelines.retry_pipeline(actor=lab.bob, pipeline=pipeline, cancelled=True)) == 3
    for name in "bcd":
        lab.dispatch()
        assert list(Job.objects.filter(state="running")) == jobs_of(pipeline, name)
        end(lab, *jobs_of(pipeline, name))
    assert summarise_pipelines([pipeline])[0].tally.status == "finished"


def test_its_page_draws_each_step_with_its_status_and_offers_what_helps(lab, browse):
    outside = lab.submit(lab.bob, name="download")
    pipeline = pipeline_of(
        lab, a={}, b={"after": ["a"], "variations": [{}] * 200}, c={"after_any": ["b", str(outside.pk)]}
    )
    lab.dispatch()
    end(lab, *jobs_of(pipeline, "a"), code=2)

    page = browse(lab.bob).get(pipeline.get_absolute_url()).text
    assert re.findall(r"<title>(.*?)\s*</title>", page, re.DOTALL)[1:] == [
        f"{outside}: running",
        "a: failed",
        "b: 200 stuck",
        "c: stuck",
    ]
    assert "Run the failed ones again" in page
    assert "Run the failed ones again" not in browse(lab.alice).get(pipeline.get_absolute_url()).text

    for _ in range(2):
        browse(lab.bob).post(f"/pipelines/{pipeline.pk}/retry/")
    assert Job.objects.filter(name="a").count() == 2


def test_no_box_lies_on_another_or_on_an_arrow(lab):
    parents = {"a": "", "b": "a", "c": "a", "d": "b,c", "e": "a,d", "f": "", "g": "f,e,b"}
    pipeline = pipeline_of(lab, **{name: {"after": [names]} for name, names in parents.items()})
    graph = graph_of(summarise_pipelines([pipeline])[0])

    def boxes_at(x, y):
        return [
            box for box in graph.boxes if box.x < x < box.x + BOX_WIDTH and box.y <= y <= box.y + BOX_HEIGHT
        ]

    assert all(boxes_at(box.x + 1, box.y) == [box] for box in graph.boxes)
    assert all(box.x + BOX_WIDTH <= graph.width and box.y + BOX_HEIGHT <= graph.height for box in graph.boxes)
    ends = [each for arrow in graph.arrows for each in re.findall(r"(\d+)H(\d+)", arrow.path)]
    assert len(ends) > len(graph.arrows) == 9
    assert not any(boxes_at(int(x) - 1, int(y)) for y, x in ends)


def test_its_pages_make_the_same_queries_at_any_size(lab, browse):
    client, counts = browse(lab.bob), []
    for size in (1, 6):
        steps = {f"s{each}": {"after": ["a"], "variations": [{}] * size} for each in range(size)}
        pipeline = pipeline_of(lab, a={}, **steps, z={"after": list(steps)})
        lab.dispatch()
        urls = [
            pipeline.get_absolute_url(),
            Sweep.objects.last().get_absolute_url(),
            "/pipelines/",
            "/sweeps/",
        ]
        with CaptureQueriesContext(connection) as queries:
            assert {client.get(url).status_code for url in urls} == {200}
        counts.append(len(queries))
    assert counts[1] <= counts[0]
