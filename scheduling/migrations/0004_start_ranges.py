from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("scheduling", "0003_typed_waits_and_saves"),
    ]

    operations = [
        migrations.AddField(
            model_name="estimate",
            name="latest_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="estimate",
            name="obstacle",
            field=models.CharField(blank=True, max_length=30),
        ),
        migrations.AddField(
            model_name="forecast",
            name="latest",
            field=models.JSONField(blank=True, default=dict),
        ),
        migrations.AddField(
            model_name="outsiderun",
            name="ends_by",
            field=models.DateTimeField(blank=True, null=True),
        ),
    ]
