"""From a design to a machine, a program for it, and the program's exact cost."""

from accel.compiler.program import Program, compile_design, compile_schedules

__all__ = ["Program", "compile_design", "compile_schedules"]
