"""A project's default pool."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("budgets", "0007_engine_accounts"),
    ]

    operations = [
        migrations.AddField(
            model_name="account",
            name="default_pool",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="budgets.pool",
            ),
        ),
    ]
