from django.urls import path

from .views import (
    accounts,
    asking,
    booking_feeds,
    changes,
    default_pool,
    deputies,
    engine_accounts,
    groups,
    rollover,
    standing_approvals,
)

urlpatterns = [
    path("requests/new/", asking.ask, name="ask"),
    path("requests/new/project/", asking.propose_project, name="propose-project"),
    path("requests/<int:pk>/edit/", asking.edit, name="edit-request"),
    path("allocations/<int:pk>/ask/<slug:kind>/", asking.follow_up, name="follow-up"),
    path("allocations/<int:pk>/cut/", changes.cut, name="cut-allocation"),
    path("allocations/<int:pk>/hand-back/", changes.hand_back, name="hand-back"),
    path("allocations/<int:pk>/transfer/", changes.transfer, name="transfer"),
    path("allocations/<int:pk>/lend/", changes.lend, name="lend"),
    path("allocations/<int:pk>/recall/", changes.recall, name="recall"),
    path("accounts/<int:pk>/", accounts.account_page, name="account"),
    path("accounts/<int:pk>/new/", accounts.add_account, name="add-account"),
    path("accounts/<int:pk>/grant/", changes.grant, name="grant"),
    path("accounts/<int:pk>/rollover/", rollover.rollover, name="rollover"),
    path("accounts/<int:pk>/move/", accounts.move, name="move-account"),
    path("accounts/<int:pk>/slurm-account/", engine_accounts.slurm_account, name="slurm-account"),
    path("accounts/<int:pk>/default-pool/", default_pool.choose, name="default-pool"),
    path("accounts/<int:pk>/rename/", accounts.rename, name="rename-account"),
    path("accounts/<int:pk>/make-default/", accounts.make_default, name="make-default"),
    path("accounts/<int:pk>/archive/", accounts.archive, name="archive-account"),
    path("accounts/<int:pk>/members/<int:user_id>/remove/", accounts.remove_member, name="remove-member"),
    path(
        "accounts/<int:pk>/standing-approval/", standing_approvals.standing_approval, name="standing-approval"
    ),
    path("standing-approvals/<int:pk>/end/", standing_approvals.end, name="end-standing-approval"),
    path("requests/deputies/", deputies.deputy_list, name="deputies"),
    path("requests/deputies/<int:pk>/end/", deputies.end, name="end-deputy"),
    path("bookings/feed/", booking_feeds.feed_address, name="booking-feed-address"),
    path("bookings/feed/revoke/", booking_feeds.revoke, name="revoke-booking-feed"),
    path("bookings/feed/<slug:secret>.ics", booking_feeds.feed, name="booking-feed"),
    path("settings/groups/", groups.rule_list, name="group-rules"),
    path("settings/groups/<int:pk>/remove/", groups.remove_rule, name="remove-group-rule"),
]
