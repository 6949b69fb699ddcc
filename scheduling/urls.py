from django.urls import path

from .views import clusters, control, gpus, job, pools, queue, repairs, submit
from .views.map import hardware
from .views.map.pool import gpu_map

urlpatterns = [
    path("jobs/", queue.queue, name="queue"),
    path("jobs/ended/", queue.ended_jobs, name="ended-jobs"),
    path("jobs/new/", submit.submit, name="submit"),
    path("jobs/new/quote/", submit.job_quote, name="job-quote"),
    path("jobs/<int:pk>/", job.job_page, name="job"),
    path("jobs/<int:pk>/runs/<int:number>/log/", job.run_log, name="run-log"),
    path("jobs/<int:pk>/change/", control.change, name="change-job"),
    path("jobs/<int:pk>/hold/", control.hold, name="hold-job"),
    path("jobs/<int:pk>/release/", control.release, name="release-job"),
    path("jobs/<int:pk>/cancel/", control.cancel, name="cancel-job"),
    path("jobs/<int:pk>/resubmit/", control.resubmit, name="resubmit-job"),
    path("jobs/<int:pk>/extend/", control.extend, name="extend-slice"),
    path("jobs/<int:pk>/drill/", control.drill, name="drill"),
    path("gpus/", gpu_map, name="gpus"),
    path("gpus/<int:pk>/", hardware.gpu_page, name="gpu"),
    path("gpus/<int:pk>/card/", hardware.gpu_card, name="gpu-card"),
    path("nodes/<int:pk>/", hardware.node_page, name="node"),
    path("nodes/<int:pk>/drain/", gpus.drain, name="drain-node"),
    path("nodes/<int:pk>/resume/", gpus.resume, name="resume-node"),
    path("repairs/", repairs.repairs, name="repairs"),
    path("repairs/<slug:name>/maintenance/", repairs.plan_maintenance, name="plan-maintenance"),
    path("repairs/<slug:name>/pause/", repairs.pause, name="pause-pool"),
    path("repairs/<slug:name>/resume/", repairs.resume, name="resume-pool"),
    path("maintenance/<int:pk>/end/", repairs.end_maintenance, name="end-maintenance"),
    path("jobs/<int:pk>/emergency-stop/", repairs.emergency_stop, name="emergency-stop"),
    path("jobs/<int:pk>/replace-node/", repairs.replace_node, name="replace-node"),
    path("clusters/", clusters.cluster_list, name="clusters"),
    path("new-cluster/<slug:backend>/", clusters.add_cluster, name="add-cluster"),
    path("clusters/<slug:name>/", clusters.cluster_page, name="cluster"),
    path("clusters/<slug:name>/use.csv", clusters.export_use, name="cluster-use"),
    path("clusters/<slug:name>/settings/", clusters.cluster_settings, name="cluster-settings"),
    path("shares/", pools.tree, name="tree"),
    path("rules/", pools.rules, name="rules"),
    path("pools/new/", pools.add_pool, name="add-pool"),
    path("pools/<slug:name>/settings/", pools.pool_settings, name="pool-settings"),
    path("accounts/<int:pk>/long-slices/", pools.long_slices, name="long-slices"),
]
