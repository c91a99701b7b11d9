"""Reads GPU core dumps, with neither cuda-gdb nor a GPU. The layout is that of the toolkit's cudacoredump.h."""
