"""The short run of the differential tests. `make differential` is the long one."""

import pytest
from differential.runner import suite_named, suite_names, tally_of

DRAWS = 12


@pytest.mark.parametrize(
    ("suite", "rule"),
    [(name, rule) for name in suite_names() for rule in sorted(suite_named(name).RULES)],
)
def test_no_draw_is_wrong(suite, rule):
    assert tally_of(suite_named(suite), rule, DRAWS).wrong == []
