import django.core.validators
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("scheduling", "0013_backend_registry"),
    ]

    operations = [
        migrations.AlterField(
            model_name="job",
            name="cpus_per_gpu",
            field=models.PositiveSmallIntegerField(
                default=0,
                validators=[
                    django.core.validators.MinValueValidator(0),
                    django.core.validators.MaxValueValidator(1024),
                ],
                verbose_name="CPUs per GPU",
            ),
        ),
        migrations.AlterField(
            model_name="job",
            name="gpus",
            field=models.PositiveIntegerField(
                default=1,
                validators=[
                    django.core.validators.MinValueValidator(1),
                    django.core.validators.MaxValueValidator(1000000),
                ],
                verbose_name="GPUs",
            ),
        ),
        migrations.AlterField(
            model_name="job",
            name="gpus_per_node",
            field=models.PositiveSmallIntegerField(
                default=0,
                validators=[
                    django.core.validators.MinValueValidator(0),
                    django.core.validators.MaxValueValidator(1024),
                ],
                verbose_name="GPUs per node",
            ),
        ),
        migrations.AlterField(
            model_name="job",
            name="image",
            field=models.CharField(
                blank=True,
                max_length=500,
                validators=[
                    django.core.validators.RegexValidator(
                        "\\A[A-Za-z0-9][\\w./:@+-]*\\Z", "That is not a valid image."
                    )
                ],
            ),
        ),
        migrations.AlterField(
            model_name="job",
            name="memory_gb_per_gpu",
            field=models.FloatField(
                default=0,
                validators=[
                    django.core.validators.MinValueValidator(0),
                    django.core.validators.MaxValueValidator(16384),
                ],
                verbose_name="Memory per GPU, in GiB",
            ),
        ),
        migrations.AlterField(
            model_name="job",
            name="priority",
            field=models.IntegerField(
                default=0,
                validators=[
                    django.core.validators.MinValueValidator(-1000),
                    django.core.validators.MaxValueValidator(1000),
                ],
                verbose_name="Priority",
            ),
        ),
        migrations.AlterField(
            model_name="job",
            name="retries",
            field=models.PositiveSmallIntegerField(
                default=0,
                validators=[
                    django.core.validators.MinValueValidator(0),
                    django.core.validators.MaxValueValidator(100),
                ],
                verbose_name="Retries",
            ),
        ),
    ]
