import django.core.validators
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("scheduling", "0035_booked_nodes_and_runs"),
    ]

    operations = [
        migrations.AddField(
            model_name="poolsettings",
            name="bookable_percent",
            field=models.FloatField(
                default=50,
                help_text="Rounded down to whole GPUs. 0 turns bookings off. Those that are approved stay.",
                validators=[
                    django.core.validators.MinValueValidator(0),
                    django.core.validators.MaxValueValidator(100),
                ],
                verbose_name="percent of the pool that can be booked at once",
            ),
        ),
        migrations.AddField(
            model_name="poolsettings",
            name="booking_notice_s",
            field=models.PositiveIntegerField(
                default=86400,
                help_text="Booked time that is released at least this long ahead is refunded.",
                verbose_name="notice for a booking's refund",
            ),
        ),
    ]
