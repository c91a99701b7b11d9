"""One cuda-gdb process, and the stops that it makes on our behalf."""
