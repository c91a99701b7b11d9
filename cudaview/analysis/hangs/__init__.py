"""Who waits for whom.

`sites` finds the wait at a PC, from the code alone, and `loops` the retry loops among them. `examine` reads one
block's registers and memory, to learn each wait's object and whether it still holds; `barriers` and `replay` do
that for barriers and for loops. `releases` finds what would end a wait, and `deadlock` which waits can never end.
`survey` does all this once for each set of equal blocks, and `roles` turns the result into the Waits table.
"""
