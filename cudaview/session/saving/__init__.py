"""What comes back in a new cuda-gdb, and in the program's next session."""
