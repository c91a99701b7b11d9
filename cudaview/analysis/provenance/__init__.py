"""Where a faulting address came from.

`routes` has the ways that a lane can take to the fault and on to its halt. `history` names each value that it worked
out on the way, and `solver` finds those values from the registers that survive. `recovery` puts these together for a
warp, and `origin` reads the result as an argument and an index.
"""
