from django.urls import path

from . import views

urlpatterns = [
    path("allocations/<int:pk>/plot/", views.allocation_plot, name="allocation-plot"),
    path("pools/<slug:name>/plot/", views.pool_plot, name="pool-plot"),
]
