import pytest
from django.core.exceptions import PermissionDenied

from gpuportal.core import audit
from gpuportal.core.errors import Refused
from gpuportal.core.models import AuditEvent
from gpuportal.core.services import people, tokens
from gpuportal.core.services.notifications import tell
from gpuportal.server.data_folder import prepare_data_folder, stored_secret_keys


def test_only_an_administrator_adds_or_changes_people(lab):
    with pytest.raises(PermissionDenied):
        people.create_person(actor=lab.manager, username="new")
    with pytest.raises(PermissionDenied):
        people.change_person(actor=lab.alice, person=lab.alice, unix_account="bob")


def test_a_new_person_has_no_password(lab):
    assert not people.create_person(actor=lab.director, username="new").has_usable_password()


@pytest.mark.parametrize(
    "details", [{"username": "ALICE"}, {"username": "x", "unix_account": "root"}, {"username": "a b"}]
)
def test_bad_details_are_refused(lab, details):
    with pytest.raises(Refused):
        people.create_person(actor=lab.director, **details)


def test_the_last_administrator_stays_one(lab):
    with pytest.raises(Refused, match="at least one"):
        people.change_person(actor=lab.director, person=lab.director, is_superuser=False)
    assert people.has_administrator()


def test_a_change_is_recorded_with_old_and_new_values(lab):
    people.change_person(actor=lab.director, person=lab.alice, unix_account="alice")
    event = audit.history(lab.alice).last()
    assert (event.actor, event.details) == (lab.director, {"unix_account": {"old": "", "new": "alice"}})


def test_the_audit_trail_cannot_be_changed(lab):
    event = AuditEvent.objects.first()
    for change in (event.save, event.delete, AuditEvent.objects.all().delete, AuditEvent.objects.update):
        with pytest.raises(TypeError):
            change()


def test_a_token_is_stored_hashed_and_works_until_it_expires(lab):
    token, secret = tokens.create_token(actor=lab.alice, name="laptop", days=1)
    assert secret not in token.digest
    lab.sleep("23h 59m 59s")
    assert tokens.find_token(secret) == token
    lab.sleep("1s")
    assert tokens.find_token(secret) is None


def test_revoking_a_token_or_deactivating_its_owner_ends_it(lab):
    revoked, revoked_secret = tokens.create_token(actor=lab.alice, name="old")
    _, bobs_secret = tokens.create_token(actor=lab.bob, name="laptop")
    tokens.revoke_token(actor=lab.alice, token=revoked)
    people.change_person(actor=lab.director, person=lab.bob, is_active=False)
    assert tokens.find_token(revoked_secret) is tokens.find_token(bobs_secret) is None


def test_each_install_makes_and_keeps_a_private_key_of_its_own(tmp_path):
    (tmp_path / "open").mkdir(mode=0o755)
    first, second = prepare_data_folder(tmp_path / "open"), prepare_data_folder(tmp_path / "new")
    assert stored_secret_keys(first) == stored_secret_keys(first) != stored_secret_keys(second)
    assert first.stat().st_mode & 0o077 == (first / "secret_key").stat().st_mode & 0o077 == 0


def test_opening_a_notification_marks_only_it_as_read(lab, browse, api):
    for text in ("One.", "Two.", "Three."):
        tell([lab.alice], "job_failed", text, link="/jobs/")
    one, two, three = lab.alice.notifications.order_by("id")
    link = f"/notifications/{one.pk}/"
    assert browse(lab.bob).get(link).status_code == 404
    assert f'href="{link}"' in browse(lab.alice).get("/notifications/").text

    assert browse(lab.alice).get(link).url == "/jobs/"
    api(lab.alice).post(f"/api/v1/notifications/{two.pk}/read/")
    assert lab.alice.notifications.get(read_at=None) == three
