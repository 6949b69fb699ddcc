"""The one search, on the page and in the API."""

from gpuportal.core.services import people
from tests.fake_cluster import outside_work

from .looking import blocks, grow, look, morning


def found(client, text, **more):
    results = client.get("/api/v1/search/", {"q": text, **more}).json()["results"]
    return [(hit["kind"], hit["title"], hit["gpus"]) for hit in results]


def test_it_finds_each_kind(lab, api, browse):
    people.change_person(actor=lab.director, person=lab.alice, full_name="Alice Liddell", email="al@lab.org")
    lab.cluster.outside = [outside_work("77")]
    lab.cluster.change_gpus("n1", [0], outside_holder="carol (job 77)")
    job = lab.start(lab.alice, gpus=8, funded=False, name="Pretrain")
    lab.start(lab.sam, gpus=2, funded=False)
    alices, sams = ("n2", "0–7", "alice"), ("n1", "1–2", "sam")

    cases = [
        (["n2", " N2 "], ("node", "n2", {"h100": 8}), [alices]),
        (["n2:3", "n2/3", "n2 GPU 3", "GPU-n2-3"], ("gpu", "n2 GPU 3", {"h100": 1}), [("n2", "3", "alice")]),
        (["alice", "liddell", "al@lab"], ("person", "Alice Liddell", {"h100": 8}), [alices]),
        (["chat", "language/chat"], ("project", "language/chat", {"h100": 8}), [alices]),
        (["language"], ("project", "language", {"h100": 10}), [sams, alices]),
        (["pretr", f"#{job.pk}", f"job #{job.pk}"], ("job", str(job), {"h100": 8}), [alices]),
        (["carol", "job 77"], ("outside", "carol (job 77)", {"h100": 1}), [("n1", "0", "carol")]),
    ]
    client, browser = api(lab.bob), browse(lab.bob)
    for texts, hit, lit in cases:
        for text in texts:
            assert found(client, text)[0] == hit, text
        page = look(browser, q=texts[0])
        assert blocks(page) == lit, texts
        assert hit[1] in page.text


def test_an_exact_name_comes_first_and_narrows_the_map_to_itself(lab, api, browse):
    grow(lab, 11)
    assert [title for _, title, _ in found(api(lab.bob), "n1")] == ["n1", "n10", "n11"]
    assert blocks(look(browse(lab.bob), q="n1")) == [("n1", "0–7", "free")]


def test_it_counts_what_was_held_at_the_moment(lab, api, browse):
    job = lab.start(lab.bob, gpus=4, funded=False, name="sweep")
    lab.sleep("1m")
    lab.cluster.exit(job)
    lab.wait("1m")
    assert found(api(lab.sam), "sweep") == [("job", str(job), {})]
    assert found(api(lab.sam), "sweep", at=morning()) == [("job", str(job), {"h100": 4})]
    assert blocks(look(browse(lab.sam), q="sweep", at=morning())) == [("n1", "0–3", "bob")]
    assert "No GPU of h100 matches" in look(browse(lab.sam), q="sweep").text


def test_odd_text_finds_nothing_and_bad_text_is_refused(lab, api, browse):
    client, browser = api(lab.bob), browse(lab.bob)
    for text in ("%", "_", "9" * 18, "9" * 30, "n1:9999", "<script>"):
        assert found(client, text) == []
    assert "matches “&lt;script&gt;”" in look(browser, q="<script>").text
    for text in ("x" * 201, "a\0b"):
        assert "q" in client.get("/api/v1/search/", {"q": text}).json()["error"]["fields"]
        assert browser.get("/gpus/", {"q": text}).status_code == 400
