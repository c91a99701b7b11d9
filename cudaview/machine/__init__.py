"""The computer on which cuda-gdb runs: its files, processes and terminals."""
