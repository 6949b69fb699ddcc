"""A dropped column's values stay in the database's files until those are written anew."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def vacuum(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    if not apps.get_model("scheduling", "Job").objects.exists():
        return
    if schema_editor.connection.vendor == "sqlite":
        schema_editor.execute("VACUUM")
        schema_editor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    else:
        schema_editor.execute("VACUUM FULL scheduling_job")


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("scheduling", "0009_drop_plain_variables")]
    operations = [migrations.RunPython(vacuum)]
