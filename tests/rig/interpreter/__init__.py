"""An invented GPU, which runs the SASS of a real cubin one warp instruction at a time.

`machine.Machine` is the way in, and `capture.captured` turns its state into a dump. Integer instructions run on the
product's own semantics. Each other module compiles one family of instructions, and lists it in its `COMPILERS`.
"""
