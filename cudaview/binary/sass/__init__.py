"""SASS, the GPU's machine code. Where its text leaves doubt, every answer is the cautious one.

`operands` parses an instruction, and `opcodes` says what kind it is. From those follow its `registers`, `accesses`,
`control`, `barriers` and `semantics`. `cfg` has the edges between instructions, `blocks` the dominators and loops, and
`ssa` the value that each register holds.
"""
