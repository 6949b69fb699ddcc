from django.urls import path

from . import views
from .advice.views import advice, transfer_what_if
from .parking import views as parking
from .readiness.views import cluster_readiness
from .telemetry.views import cluster_telemetry

urlpatterns = [
    path("idle/", parking.flag_list, name="flags"),
    path("jobs/<int:pk>/activity/", parking.job_activity, name="job-activity"),
    path("jobs/<int:pk>/exemption/", parking.ask_for_exemption, name="ask-for-exemption"),
    path("exemptions/<int:pk>/grant/", parking.decide_exemption, {"granted": True}, name="grant-exemption"),
    path(
        "exemptions/<int:pk>/refuse/", parking.decide_exemption, {"granted": False}, name="refuse-exemption"
    ),
    path("clusters/<slug:name>/telemetry/", cluster_telemetry, name="cluster-telemetry"),
    path("clusters/<slug:name>/readiness/", cluster_readiness, name="cluster-readiness"),
    path("allocations/<int:pk>/plot/", views.allocation_plot, name="allocation-plot"),
    path("pools/<slug:name>/plot/", views.pool_plot, name="pool-plot"),
    path("requests/<int:pk>/plot/", views.room_plot, name="room-plot"),
    path("accounts/<int:pk>/what-to-move/", advice, name="advice"),
    path("allocations/<int:pk>/transfer/what-if/", transfer_what_if, name="transfer-what-if"),
    path("what-ifs/<int:pk>/", views.what_if_progress, name="what-if"),
]
