"""Follows a faulting address back to where it came from.

`paths` has the ways that a lane can take to the fault and on to its halt. `definitions` says how it made each value on
them, and `solver` finds those values from the live registers. `recovery` puts these together for a warp, and `origin`
reads the result as an argument and an index.
"""
