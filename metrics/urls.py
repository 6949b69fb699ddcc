from django.urls import path

from . import views

urlpatterns = [
    path("allocations/<int:pk>/plot/", views.allocation_plot, name="allocation-plot"),
    path("pools/<slug:name>/plot/", views.pool_plot, name="pool-plot"),
    path("requests/<int:pk>/plot/", views.room_plot, name="room-plot"),
    path("what-ifs/<int:pk>/", views.what_if_progress, name="what-if"),
]
