"""Lists the zoo's bugs, writes their dumps, or launches one on a GPU."""

import argparse
import dataclasses
import json
import sys
from pathlib import Path

from tests.rig.zoo import BUGS, Variation, crash
from tests.rig.zoo.launching import launch


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.rig.zoo", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("list")
    write = commands.add_parser("write", help="write NAME.core, and what is true of it as NAME.json")
    write.add_argument("folder", type=Path)
    write.add_argument("names", nargs="*", metavar="NAME", help="all the bugs, if none is named")
    write.add_argument("--seed", type=int, help="vary what hardware may vary")
    run = commands.add_parser("launch", help="run one on the first GPU, and print the driver's status")
    run.add_argument("name", choices=BUGS, metavar="NAME")
    run.add_argument("--mock", action="store_true", help="use the mock driver")
    options = parser.parse_args()
    if options.command == "launch":
        status = launch(BUGS[options.name], options.mock)
        print(f"status {status}")
        return 1 if status else 0
    if options.command == "list":
        for bug in BUGS.values():
            print(f"{bug.name:24} {bug.arch:7} {f'{bug.source}:{bug.line}':16} {bug.finding} {bug.cause}")
        return 0
    if unknown := set(options.names) - set(BUGS):
        parser.error(f"no bug is named {', '.join(sorted(unknown))}")
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.names or BUGS:
        crashed = crash(BUGS[name], Variation() if options.seed is None else Variation.drawn(options.seed))
        crashed.dump.write(options.folder / f"{name}.core")
        facts = {"truth": dataclasses.asdict(crashed.truth), "variation": dataclasses.asdict(crashed.variation)}
        (options.folder / f"{name}.json").write_text(json.dumps(facts, default=str) + "\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
