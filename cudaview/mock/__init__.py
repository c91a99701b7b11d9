"""A mocked cuda-gdb: a process of its own that speaks MI about three small programs on an invented A100."""
