"""Finds the rank that holds up the others, from the stacks and the flight records of a job."""

SUBJECT = "ranks"  # marks the findings that are drawn from them, and are drawn again when reports are merged
