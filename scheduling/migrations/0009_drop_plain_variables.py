from django.db import migrations, models

import scheduling.models.keys


class Migration(migrations.Migration):
    dependencies = [("scheduling", "0008_encrypt_variables")]
    operations = [
        migrations.RemoveField(model_name="job", name="environment"),
        migrations.AlterField(
            model_name="job",
            name="key",
            field=models.CharField(
                default=scheduling.models.keys.new_key, editable=False, max_length=40, unique=True
            ),
        ),
        migrations.AlterField(
            model_name="run",
            name="save_token",
            field=models.CharField(
                blank=True,
                db_index=True,
                default=scheduling.models.keys.new_token,
                editable=False,
                max_length=150,
            ),
        ),
    ]
