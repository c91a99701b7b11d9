"""Runs real SASS on the CPU.

`machine.Machine` issues one instruction of one warp at a time, and `together` one of all the warps that stand at it.
Integer and floating-point instructions run on `binary.sass.semantics`. Each other family of instructions has a module,
which lists it in its `COMPILERS`. `recording.Recording` runs one block, and can then go to any moment of it.
"""
