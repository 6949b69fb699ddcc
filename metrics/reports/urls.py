from django.urls import path

from . import prometheus, views

urlpatterns = [
    path("metrics", prometheus.scrape, name="metrics"),
    path("reports/", views.overview, name="report"),
    path("reports/<slug:name>/", views.level, name="report-level"),
    path("reports/<slug:name>/plot/", views.plot, name="report-plot"),
    path("reports/<slug:name>.csv", views.table, name="report-table"),
    path("reports/subscribe/<slug:pool_name>/<int:account_id>/", views.subscribe, name="subscribe"),
    path("reports/unsubscribe/<int:pk>/", views.unsubscribe, name="unsubscribe"),
]
