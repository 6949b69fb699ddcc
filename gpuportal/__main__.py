import sys

from gpuportal.cli import main

sys.exit(main())
