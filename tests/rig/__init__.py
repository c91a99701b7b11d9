"""A GPU for real cuda-gdb where there is none: written dumps and a mock driver. See docs/testing.md."""
