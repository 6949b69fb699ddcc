import re
from base64 import b64encode
from html import unescape

from django.core.files.uploadedfile import SimpleUploadedFile

from gpuportal.core.models import User
from gpuportal.core.services import people
from tests.workbooks import workbook

LAB_PAGE, SHEET_PAGE = "/settings/lab-file/", "/people/from-a-spreadsheet/"
WORKBOOK = workbook([["Username", "Projects"], ["zoe", "chat"]])


def upload(client, url, name, content, **more):
    return client.post(url, {"file": SimpleUploadedFile(name, content), **more})


def confirm(client, url, page, *, follow=True):
    form = page.text.partition('enctype="multipart/form-data"')[2]
    hidden = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', form)
    return client.post(url, {name: unescape(value) for name, value in hidden}, follow=follow)


def test_download_edit_upload_and_confirm(lab, browse):
    client = browse(lab.director)
    text = client.get(f"{LAB_PAGE}lab.yaml").content.replace(b"outsider", b"insider")
    page = upload(client, LAB_PAGE, "lab.yaml", text, remove="on")
    assert "1 to add, 1 to remove" in page.text
    assert not User.objects.filter(username="insider").exists()

    assert "Applied 2 changes from lab.yaml" in confirm(client, LAB_PAGE, page).text
    assert confirm(client, LAB_PAGE, page, follow=False).status_code == 302  # a double click
    active = dict(User.objects.filter(username__endswith="sider").values_list("username", "is_active"))
    assert active == {"insider": True, "outsider": False}


def test_an_outdated_confirmation_shows_the_new_difference(lab, browse):
    client = browse(lab.director)
    page = upload(client, SHEET_PAGE, "new.xlsx", WORKBOOK)
    people.create_person(actor=lab.director, username="zoe")
    page = confirm(client, SHEET_PAGE, page)
    assert "has changed since" in page.text
    assert "Applied 1 change" in confirm(client, SHEET_PAGE, page).text
    assert lab.chat.memberships.filter(user__username="zoe").exists()


def test_a_wrong_file_is_explained_and_cannot_be_confirmed(lab, browse):
    client = browse(lab.director)
    assert "Did you mean people?" in upload(client, LAB_PAGE, "lab.yaml", b"peple: []").text
    page = upload(client, SHEET_PAGE, "new.csv", b"username,projects\nzoe,<b>vison")
    assert (
        "new.csv, line 2: zoe: There is no account &#x27;&lt;b&gt;vison&#x27;. Did you mean vision?"
        in page.text
    )
    assert "Apply 1 change" not in page.text


def test_the_api(lab, api):
    client = api(lab.director)
    assert (
        client.post("/api/v1/lab/preview/", client.get("/api/v1/lab/export/").json()).json()["changes"] == []
    )

    body = {"xlsx": b64encode(WORKBOOK).decode()}
    shown = client.post("/api/v1/lab/preview/", body).json()
    assert shown["changes"][0] == {"section": "People", "kind": "add", "subject": "zoe", "detail": ""}
    assert client.post("/api/v1/lab/apply/", body | {"fingerprint": "old"}).status_code == 409
    assert client.post("/api/v1/lab/apply/", body | {"fingerprint": shown["fingerprint"]}).json() == shown

    for wrong, cause in [
        ({}, "Give one of"),
        ({"xlsx": "é"}, "not Base64"),
        ({"yaml": "peple: []"}, "line 1"),
        ({"csv": "username\nzoe", "remove": True}, "only adds"),
        ({"csv": "username\nnew", "invite": True}, "sends no mail"),
    ]:
        answer = client.post("/api/v1/lab/apply/", wrong)
        assert (answer.status_code, cause in answer.json()["error"]["message"]) == (400, True), wrong
