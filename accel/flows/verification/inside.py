"""The first module that cocotb imports in a simulator that accel has started."""

from accel.support.collector import collect_seldom

collect_seldom()
