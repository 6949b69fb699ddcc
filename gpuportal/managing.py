"""Running a management command, for `manage.py` and for `gpuportal`."""

import os
import sys
from importlib import import_module

from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line


def manage(arguments: list[str], *, program: str = "gpuportal") -> int:
    try:
        # Django would hide a wrong setting behind "Unknown command", or a traceback.
        import_module(os.environ.setdefault("DJANGO_SETTINGS_MODULE", "gpuportal.settings"))
    except ImproperlyConfigured as error:
        print(error, file=sys.stderr)
        return 1
    execute_from_command_line([program, *arguments])
    return 0
