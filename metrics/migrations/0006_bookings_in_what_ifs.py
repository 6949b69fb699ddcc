from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("metrics", "0005_what_if_of_a_transfer"),
    ]

    operations = [
        migrations.AddField(
            model_name="whatif",
            name="bookings",
            field=models.JSONField(blank=True, default=list),
        ),
    ]
