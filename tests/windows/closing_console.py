"""A run in a process of its own, whose console closes in the rest after the third train.

Windows calls the process's handlers on a new thread, and ends the process as soon as they return.
"""

import ctypes
import os
import sys
import threading
import time
from pathlib import Path

from safeopt_devices.clock import SystemClock
from tests.runs.rigs import Lab, small_study

CLOSE_EVENT = 2


def close_console():
    time.sleep(0.05)
    ctypes.windll.kernelbase.CtrlRoutine(CLOSE_EVENT)
    os._exit(1)


def slow_stop():
    time.sleep(0.2)
    Path(sys.argv[2]).write_text(f"stopped after {len(lab.amplitudes)} trains")


lab = Lab(SystemClock())
lab.at_train(3, threading.Thread(target=close_console).start)
lab.stimulator.hooks["stop"] = slow_stop
lab.run(small_study({"rest": "300 ms"}), out=sys.argv[1])
