"""A time of day for the portal's processes that a test can step: see stepped_clock.c."""

import shlex
import struct
import subprocess
import sys
from pathlib import Path


class SteppedClock:
    def __init__(self, folder):
        self._offset_file, self.library = folder / "offset", folder / "stepped_clock.so"
        self.offset_s = 0
        self._offset_file.write_bytes(bytes(8))
        options = ["-shared", "-fPIC", f'-DOFFSET_FILE="{self._offset_file}"']
        subprocess.run(["gcc", *options, "-o", self.library, Path(__file__).with_suffix(".c")], check=True)

        python = folder / "python"
        preloaded = shlex.join(["env", f"LD_PRELOAD={self.library}", sys.executable])
        python.write_text(f'#!/bin/sh\nexec {preloaded} "$@"\n')
        python.chmod(0o755)

    def step(self, seconds):
        self.offset_s += seconds
        with self._offset_file.open("r+b") as file:  # in place, since processes have it mapped
            file.write(struct.pack("q", self.offset_s))
