"""What SASS instructions compute.

`lifting.lift` gives an instruction's effects in the language of `expressions`. `evaluation` works those out for the
lanes of a warp, and `folding` substitutes into them and joins 32-bit halves into 64-bit arithmetic.
"""
