"""What the ranks of a job show together.

Each source gives `Conclusions`, with one record of evidence for each process. `merging` makes one of many, `rules` says
whom to blame, by the testimony of `collectives`, `stacks` and `gpus`, and `story` puts the first cause first.
"""

SUBJECT = "ranks"  # marks the findings that are drawn from the records, and are drawn again when reports are merged
