"""A terminal front end for cuda-gdb. Its Python modules are private: docs/compatibility.md lists what is stable."""

__version__ = "0.1.0"
