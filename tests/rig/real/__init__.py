"""Bugs planted by small edits in the kernels of Liger, flash-linear-attention, FlashInfer and Inductor.

None of their code is here. `python -m tests.rig.real` prints the score.
"""
