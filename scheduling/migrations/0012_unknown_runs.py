from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("scheduling", "0011_retention"),
    ]

    operations = [
        migrations.AddField(
            model_name="outsiderun",
            name="job_key",
            field=models.CharField(blank=True, max_length=60),
        ),
    ]
