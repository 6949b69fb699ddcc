"""The local backend inside the machine, without a portal, for a test on the host to call.

The machine runs this file, so it imports nothing of the tests'.
"""

import ctypes
import sys
from multiprocessing.managers import BaseManager
from pathlib import Path

from scheduling.backends.local import LocalBackend

PORT = 7000


class Inside:
    def call(self, options, method, arguments, keywords):
        options["state_dir"].parent.mkdir(0o700, exist_ok=True)
        return getattr(LocalBackend(**options), method)(*arguments, **keywords)

    def compute_on_first_gpu(self, pid):
        # The fields `pid` and `pid_answers_left` of nvml_stand_in.c.
        (ctypes.c_int * 5).in_dll(ctypes.CDLL("libnvidia-ml.so.1"), "gpus")[3:] = [pid, 1000]


class Line(BaseManager):
    pass


Line.register("inside", Inside)

if __name__ == "__main__":
    Line(("", PORT), authkey=Path(sys.argv[1]).read_bytes()).get_server().serve_forever()
