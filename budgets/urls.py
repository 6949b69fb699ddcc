from django.urls import path

from .views import accounts, allocations, asking, changes, requests, rollover

urlpatterns = [
    path("requests/", requests.request_list, name="requests"),
    path("requests/new/", asking.ask, name="ask"),
    path("requests/new/project/", asking.propose_project, name="propose-project"),
    path("requests/<int:pk>/", requests.request_page, name="request"),
    path("requests/<int:pk>/edit/", asking.edit, name="edit-request"),
    path("requests/<int:pk>/fit/", requests.fit, name="request-fit"),
    path("requests/<int:pk>/what-if/", requests.what_if, name="start-what-if"),
    path("requests/<int:pk>/comment/", requests.comment, name="comment"),
    path("requests/<int:pk>/withdraw/", requests.withdraw, name="withdraw-request"),
    path("allocations/", allocations.allocation_list, name="allocations"),
    path("allocations/<int:pk>/", allocations.allocation_page, name="allocation"),
    path("allocations/<int:pk>/statement.csv", allocations.export_statement, name="statement"),
    path("allocations/<int:pk>/ask/<slug:kind>/", asking.follow_up, name="follow-up"),
    path("allocations/<int:pk>/cut/", changes.cut, name="cut-allocation"),
    path("allocations/<int:pk>/hand-back/", changes.hand_back, name="hand-back"),
    path("allocations/<int:pk>/transfer/", changes.transfer, name="transfer"),
    path("allocations/<int:pk>/lend/", changes.lend, name="lend"),
    path("allocations/<int:pk>/outcomes/new/", allocations.add_outcome, name="add-outcome"),
    path("outcomes/<int:pk>/remove/", allocations.remove_outcome, name="remove-outcome"),
    path("accounts/<int:pk>/", accounts.account_page, name="account"),
    path("accounts/<int:pk>/new/", accounts.add_account, name="add-account"),
    path("accounts/<int:pk>/grant/", changes.grant, name="grant"),
    path("accounts/<int:pk>/rollover/", rollover.rollover, name="rollover"),
    path("accounts/<int:pk>/move/", accounts.move, name="move-account"),
    path("accounts/<int:pk>/make-default/", accounts.make_default, name="make-default"),
    path("accounts/<int:pk>/archive/", accounts.archive, name="archive-account"),
    path("accounts/<int:pk>/members/<int:user_id>/remove/", accounts.remove_member, name="remove-member"),
]
