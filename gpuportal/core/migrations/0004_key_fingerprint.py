from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0003_password_links"),
    ]

    operations = [
        migrations.CreateModel(
            name="KeyFingerprint",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("fingerprint", models.CharField(max_length=64)),
            ],
        ),
    ]
