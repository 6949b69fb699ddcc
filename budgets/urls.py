from django.urls import path

from .views import accounts, allocations, requests

urlpatterns = [
    path("requests/", requests.request_list, name="requests"),
    path("requests/new/", requests.ask, name="ask"),
    path("requests/new/preview/", requests.ask_preview, name="ask-preview"),
    path("requests/<int:pk>/", requests.request_page, name="request"),
    path("requests/<int:pk>/withdraw/", requests.withdraw, name="withdraw-request"),
    path("allocations/", allocations.allocation_list, name="allocations"),
    path("allocations/<int:pk>/", allocations.allocation_page, name="allocation"),
    path("allocations/<int:pk>/cut/", allocations.cut, name="cut-allocation"),
    path("accounts/<int:pk>/", accounts.account_page, name="account"),
    path("accounts/<int:pk>/new/", accounts.add_account, name="add-account"),
    path("accounts/<int:pk>/grant/", allocations.grant, name="grant"),
    path("accounts/<int:pk>/move/", accounts.move, name="move-account"),
    path("accounts/<int:pk>/archive/", accounts.archive, name="archive-account"),
    path("accounts/<int:pk>/members/<int:user_id>/remove/", accounts.remove_member, name="remove-member"),
]
