"""Jobs with several pools. A demand gets a pool of its own, since its job's can now change."""

import django.db.models.deletion
from django.apps.registry import Apps
from django.conf import settings
from django.db import migrations, models


def copy_pools(apps: Apps, schema_editor: object) -> None:
    jobs = apps.get_model("scheduling", "Job").objects.filter(pk=models.OuterRef("job"))
    apps.get_model("scheduling", "Demand").objects.update(pool=models.Subquery(jobs.values("pool")))


class Migration(migrations.Migration):
    dependencies = [
        ("budgets", "0008_default_pool"),
        ("scheduling", "0032_cpu_jobs"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="PoolList",
            fields=[
                ("ids", models.CharField(max_length=200, primary_key=True, serialize=False)),
            ],
        ),
        migrations.AddField(
            model_name="demand",
            name="pool",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="budgets.pool"
            ),
        ),
        migrations.RunPython(copy_pools, migrations.RunPython.noop),
        migrations.AlterField(
            model_name="demand",
            name="pool",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="+", to="budgets.pool"
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="terms_by_pool",
            field=models.JSONField(blank=True, default=dict),
        ),
        migrations.AddField(
            model_name="plan",
            name="kept_back",
            field=models.JSONField(blank=True, default=list),
        ),
        migrations.AddField(
            model_name="job",
            name="pool_list",
            field=models.ForeignKey(
                blank=True,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="jobs",
                to="scheduling.poollist",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("pool_list__isnull", False)),
                fields=["pool_list", "state"],
                name="jobs_of_pool_list",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("pool_list__isnull", False)),
                fields=["state", "wait_kind"],
                name="jobs_with_pool_list",
            ),
        ),
    ]
