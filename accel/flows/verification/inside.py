"""The first module that cocotb imports in a simulator that accel has started."""

import os
import threading
import time

from accel.flows.verification.protocol import PARENT_VARIABLE
from accel.support.collector import collect_seldom

_POLL_SECONDS = 1


def _follow_parent() -> None:
    """A command that is killed cannot stop its simulators, and a bench may run for hours."""
    while os.getppid() == int(os.environ[PARENT_VARIABLE]):
        time.sleep(_POLL_SECONDS)
    os._exit(1)


collect_seldom()
threading.Thread(target=_follow_parent, daemon=True).start()
