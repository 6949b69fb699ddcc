from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("scheduling", "0014_job_spec"),
    ]

    operations = [
        migrations.AddField(
            model_name="maintenance",
            name="called_off",
            field=models.BooleanField(default=False),
        ),
    ]
