"""The long run: `make differential`, or `python -m differential --help` in the folder `tests`."""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

from differential.draws import Draw
from differential.runner import suite_named, suite_names, tally_of


def run_suite(name, options):
    """Prints the counts, and gives the number of wrong draws."""
    suite, totals = suite_named(name), Counter()
    rules = options.rules.split(",") if options.rules else sorted(suite.RULES)
    for rule in rules:
        tally = tally_of(suite, rule, options.draws, options.first)
        counts = {
            "right": tally.right,
            "warned": tally.warned,
            "refused": tally.refused.total(),
            "wrong": len(tally.wrong),
        }
        totals.update(counts)
        if tally.wrong or options.verbose:
            reasons = [f"{count} refused: {why}" for why, count in tally.refused.most_common(4)]
            lines = tally.wrong[:4] + reasons * options.verbose
            print(f"{name} {rule}: {_spelled(counts)}", *lines, sep="\n    ", flush=True)
    print(f"{name}: {len(rules)} rules, {_spelled(totals)}", flush=True)
    return totals["wrong"]


def _spelled(counts):
    return ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items())


def main():
    parser = argparse.ArgumentParser("differential")
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(suite_names())}")
    parser.add_argument("--draws", type=int, default=200, help="for each rule")
    parser.add_argument("--first", type=int, default=0, help="the number of the first draw")
    parser.add_argument("--rules", help="only these, joined by commas")
    parser.add_argument("--verbose", action="store_true", help="list every rule, with its refusals")
    parser.add_argument("--replay", type=int, help="run this draw of one rule, and keep its files")
    options = parser.parse_args()
    if options.replay is not None:
        suite, folder = suite_named(options.suites[0]), Path(tempfile.mkdtemp())
        print(f"The files are in {folder}")
        suite.attempt(options.rules, Draw(suite.__name__, options.rules, options.replay), folder)
        return 0
    return int(sum(run_suite(name, options) for name in options.suites or suite_names()) > 0)


if __name__ == "__main__":
    sys.exit(main())
