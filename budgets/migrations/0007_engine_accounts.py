import django.core.validators
from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

from budgets.engine_accounts import free_name


def name_accounts(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """Open projects choose first, since scripts already give the end of their paths to --account."""
    accounts = apps.get_model("budgets", "Account").objects.using(schema_editor.connection.alias)
    taken: set[str] = set()
    for account in sorted(
        accounts.all(), key=lambda each: (bool(each.archived_at), not each.is_project, each.pk)
    ):
        name = free_name(account.path, taken)
        accounts.filter(pk=account.pk).update(engine_account=name)
        taken.add(name)


class Migration(migrations.Migration):
    dependencies = [
        ("budgets", "0006_pool_versions"),
    ]

    operations = [
        migrations.AddField(
            model_name="account",
            name="engine_account",
            field=models.CharField(
                blank=True,
                max_length=100,
                validators=[
                    django.core.validators.RegexValidator(
                        "\\A\\w[\\w .+@/-]*\\Z",
                        "Use letters, digits, spaces and . + @ / _ -, and start with a letter or digit.",
                    )
                ],
                verbose_name="Slurm account",
            ),
        ),
        migrations.AddConstraint(
            model_name="account",
            constraint=models.UniqueConstraint(
                condition=models.Q(("engine_account", ""), _negated=True),
                fields=("engine_account", "is_project"),
                name="one_project_per_engine_account",
            ),
        ),
        migrations.RunPython(name_accounts, migrations.RunPython.noop),
    ]
