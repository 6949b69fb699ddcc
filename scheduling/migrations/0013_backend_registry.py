from django.db import migrations, models

import scheduling.backends.registry


class Migration(migrations.Migration):
    dependencies = [
        ("scheduling", "0012_unknown_runs"),
    ]

    operations = [
        migrations.AlterField(
            model_name="cluster",
            name="backend",
            field=models.CharField(choices=scheduling.backends.registry.choices, max_length=20),
        ),
    ]
