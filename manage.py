#!/usr/bin/env python
"""Django's command line for GPU Portal."""

import sys

from gpuportal.managing import manage

if __name__ == "__main__":
    sys.exit(manage(sys.argv[1:], program="manage.py"))
