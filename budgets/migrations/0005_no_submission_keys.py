from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("budgets", "0004_fixed_days_and_former_paths"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="request",
            name="one_request_per_submission",
        ),
        migrations.RemoveField(
            model_name="request",
            name="submission_key",
        ),
    ]
