"""Foresees cuda-gdb's known failures, and recognises them when they happen."""
