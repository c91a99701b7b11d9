"""The facts of a stopped program, as cuda-gdb gives them."""
