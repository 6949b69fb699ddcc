"""Building the lab through its services takes longer than most tests. So each process does that once."""

import pickle
from functools import cache

from django.apps import apps
from django.db import transaction

from tests.lab import Lab

OUR_APPS = ("core", "budgets", "scheduling", "metrics")


def copy_of_the_lab(cluster, time_machine):
    lab, tables = pickle.loads(_built_once())
    # Foreign keys are checked at its end, so the tables can come in any order.
    with transaction.atomic():
        for rows in tables:
            type(rows[0])._base_manager.bulk_create(rows)
    lab.cluster, lab._time_machine = cluster, time_machine
    return lab


@cache
def _built_once():
    models = [model for app in OUR_APPS for model in apps.get_app_config(app).get_models()]
    with transaction.atomic():
        lab = Lab()
        tables = [rows for model in models if (rows := list(model._base_manager.all()))]
        transaction.set_rollback(True)
    return pickle.dumps((lab, tables))
