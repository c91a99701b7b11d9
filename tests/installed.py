"""`python -m tests.installed PATH` checks that an installed cudaview has its themes and demos. CI runs it."""

import sys

from tests.terminal import Terminal

if __name__ == "__main__":
    with Terminal("--theme", "colorblind", "demo", command=sys.argv[1:], cwd="/") as terminal:
        terminal.see("int main").send("r").see("Warp Illegal Address at gather.cu:3")
        sys.exit(terminal.quit())
