from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0001_initial"),
    ]

    operations = [
        migrations.AlterField(
            model_name="notification",
            name="kind",
            field=models.CharField(
                choices=[
                    ("request_waiting", "A request waits for my decision"),
                    ("request_overdue", "A decision of mine is overdue"),
                    ("request_decided", "My request is decided, sent back or passed up"),
                    ("request_comment", "Someone comments on a request of mine, or for me"),
                    ("budget_changed", "My budget is granted, cut, moved or lent"),
                    ("budget_low", "My budget is 80% used"),
                    ("budget_spent", "My budget is spent"),
                    ("budget_ending", "My budget is about to end"),
                    ("weekly_report", "A weekly report that I asked for is ready"),
                    ("job_failed", "My job fails"),
                    ("job_unfunded", "My job loses its funding"),
                    ("job_at_risk", "My job may lose its work, or has"),
                    ("job_changed", "Someone else changes or cancels my job"),
                    ("job_idle", "My job leaves its GPUs idle"),
                    ("exemption", "An exemption for idle GPUs waits for me, or mine is decided"),
                    ("stray_process", "A process is on a GPU that no run holds"),
                    ("promise_voided", "A start promised to my job is void"),
                    ("node_empty", "A node that I drained is empty"),
                    ("alert", "Something needs on-call, and that is me"),
                ],
                max_length=30,
            ),
        ),
    ]
