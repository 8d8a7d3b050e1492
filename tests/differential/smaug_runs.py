"""The judge of the SMAUG suites.

If the environment variable SDGRAPH_SMAUG names SMAUG's program, that is the judge. Otherwise, as in
CI, it is support/smaug_numpy.py: our own model of the operators, which tests/real/test_smaug_itself.py
holds against the program. The model computes what a node means, so only the program can show that a
node aborts or gives garbage through SMV's tiling or padding.
"""

from support import smaug_files, smaug_numpy, smaug_program

# The share of SMV's draws that have sizes near and past what fits its scratchpads.
LARGE_SHARE = 0.3
_NEAR_LIMITS = [33, 45, 46, 64, 128, 129, 200, 512, 513, 2048, 2049, 4096, 4104, 16384, 16392]


def results_of(topology, feeds=None):
    """The outputs by name. Raises Aborted."""
    judge = smaug_program if smaug_program.PROGRAM else smaug_numpy
    return judge.run(*smaug_files.read(topology, feeds or {}))


def large_size(draw, most):
    """At a limit of SMV's, or anywhere up to `most`."""
    near = [size for size in _NEAR_LIMITS if size <= most]
    if near and draw.chance():
        return draw.choice(near)
    return max(1, round(most ** draw.random.uniform(0.3, 1)))


def large_sizes(draw, count, most):
    """Sizes whose product is near `most`, and not above it."""
    sizes = []
    for left in reversed(range(count)):
        sizes.append(large_size(draw, most) if left else max(1, draw.int(most // 3, most)))
        most //= sizes[-1]
    return [sizes[place] for place in draw.permutation(count)]
