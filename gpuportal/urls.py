from django.contrib import admin
from django.urls import include, path

from .views import (
    allocations,
    deactivating,
    errors,
    health,
    home,
    lab_file,
    manual,
    oidc,
    repairs,
    requests,
    setup,
    sign_in,
    slurm_import,
    submit_pipeline,
)
from .views.gpu_map import hardware
from .views.gpu_map.pool import gpu_map

handler500 = errors.server_error

urlpatterns = [
    path("", home.home, name="home"),
    path("healthz", health.healthz, name="healthz"),
    path("help/", manual.manual, name="manual"),
    path("help/<path:path>", manual.manual, name="manual-page"),
    path("setup/", setup.guide, name="setup"),
    path("setup/slurm/", slurm_import.import_slurm, name="import-slurm"),
    path("people/<int:pk>/deactivate/", deactivating.deactivate, name="deactivate-person"),
    path("people/from-a-spreadsheet/", lab_file.people_sheet, name="people-sheet"),
    path("settings/lab-file/", lab_file.lab_file, name="lab-file"),
    path("settings/lab-file/lab.yaml", lab_file.download, name="download-lab-file"),
    path("pipelines/new/", submit_pipeline.submit_pipeline, name="submit-pipeline"),
    path("sign-in/", sign_in.SignIn.as_view(), name="sign-in"),
    path("sign-in/demo/<slug:username>/", sign_in.demo_sign_in, name="demo-sign-in"),
    path("sign-in/oidc/", oidc.begin, name="oidc-begin"),
    path("sign-in/oidc/callback/", oidc.callback, name="oidc-callback"),
    # Pages that read several apps
    path("requests/", requests.request_list, name="requests"),
    path("requests/<int:pk>/", requests.request_page, name="request"),
    path("requests/<int:pk>/fit/", requests.fit, name="request-fit"),
    path("requests/<int:pk>/what-if/", requests.what_if, name="start-what-if"),
    path("requests/<int:pk>/comment/", requests.comment, name="comment"),
    path("requests/<int:pk>/withdraw/", requests.withdraw, name="withdraw-request"),
    path("allocations/", allocations.allocation_list, name="allocations"),
    path("allocations/<int:pk>/", allocations.allocation_page, name="allocation"),
    path("allocations/<int:pk>/statement.csv", allocations.export_statement, name="statement"),
    path("allocations/<int:pk>/outcomes/new/", allocations.add_outcome, name="add-outcome"),
    path("outcomes/<int:pk>/remove/", allocations.remove_outcome, name="remove-outcome"),
    path("gpus/", gpu_map, name="gpus"),
    path("gpus/<int:pk>/", hardware.gpu_page, name="gpu"),
    path("gpus/<int:pk>/card/", hardware.gpu_card, name="gpu-card"),
    path("nodes/<int:pk>/", hardware.node_page, name="node"),
    path("repairs/", repairs.repairs, name="repairs"),
    path("repairs/<slug:name>/maintenance/", repairs.plan_maintenance, name="plan-maintenance"),
    path("repairs/<slug:name>/pause/", repairs.pause, name="pause-pool"),
    path("repairs/<slug:name>/resume/", repairs.resume, name="resume-pool"),
    path("repairs/<slug:name>/verify/", repairs.verify, name="verify-books"),
    path("maintenance/<int:pk>/end/", repairs.end_maintenance, name="end-maintenance"),
    path("jobs/<int:pk>/emergency-stop/", repairs.emergency_stop, name="emergency-stop"),
    path("jobs/<int:pk>/replace-node/", repairs.replace_node, name="replace-node"),
    # The admin's own form would let passwords be guessed without limit.
    path("admin/login/", sign_in.SignIn.as_view(), name="admin-sign-in"),
    path("admin/", admin.site.urls),
    path("api/v1/", include("gpuportal.api.urls")),
    path("", include("gpuportal.core.urls")),
    path("", include("budgets.urls")),
    path("", include("scheduling.urls")),
    path("", include("metrics.urls")),
    path("", include("metrics.reports.urls")),
]
