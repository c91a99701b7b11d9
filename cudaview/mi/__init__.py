"""Talks to cuda-gdb over GDB/MI. Raw MI goes no further than this package."""
