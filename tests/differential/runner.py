"""Drawing each rule of a suite many times, and counting the verdicts."""

import re
import tempfile
import traceback
import warnings
from collections import Counter
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

import sdgraph
from differential.draws import Draw
from differential.verdicts import Invalid, Wrong
from sdgraph.frameworks.dialect import HUB
from sdgraph.frameworks.registry import DIALECTS
from sdgraph.translation.rules import MISFIT

# How many draws the judge may reject for each one that it takes.
_MOST_INVALID = 30
# Beyond the wanted count, a rule that was only refused is drawn this often more, to be seen right.
_MOST_REFUSED = 100
_NARROWED = "so it is computed in"


def suite_names():
    """One for each table of rules that sdgraph has, and one for changes of opset."""
    others = [dialect for dialect in DIALECTS.own.values() if dialect.name != HUB]
    return [
        *(f"{dialect.name}_to_onnx" for dialect in others if dialect.to_onnx()),
        *(f"onnx_to_{dialect.name}" for dialect in others if dialect.from_onnx()),
        "opsets",
    ]


def suite_named(name):
    return import_module(f"differential.{name}")


@dataclass
class Tally:
    right: int = 0
    # Float64 that differs, after the warning that a runtime can only compute it in float32.
    warned: int = 0
    # The count for each reason.
    refused: Counter = field(default_factory=Counter)
    # Each starts with the number of its draw.
    wrong: list = field(default_factory=list)

    @property
    def total(self):
        return self.right + self.warned + self.refused.total() + len(self.wrong)


def verdict_of(suite, rule, number, folder):
    """One of right, warned, refused, wrong and invalid; and why."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            suite.attempt(rule, Draw(suite.__name__, rule, number), folder)
        except Invalid as error:
            return "invalid", str(error)
        except Wrong as error:
            is_narrowed = any(_NARROWED in str(warning.message) for warning in caught)
            is_rounding = is_narrowed and re.match(r"output \d+ of ", str(error))
            return "warned" if is_rounding else "wrong", str(error)
        except sdgraph.Error as error:
            reason = error.details[0].split("  ")[-1] if error.details else str(error)
            # The judge took the model, so it is sound, and only a deliberate refusal will do.
            is_deliberate = isinstance(error, sdgraph.UnsupportedError) and MISFIT not in str(error)
            return "refused" if is_deliberate else "wrong", reason.replace(str(folder), "")
        except Exception:
            return "wrong", " ".join(traceback.format_exc(-1).split())
    return "right", ""


def tally_of(suite, rule, count, first=0):
    """The verdicts on `count` draws that the judge takes, numbered from `first`."""
    tally, invalid = Tally(), Counter()
    with tempfile.TemporaryDirectory() as folder:
        while tally.total < count + _MOST_REFUSED * (tally.total == tally.refused.total()):
            number = first + tally.total + invalid.total()
            verdict, why = verdict_of(suite, rule, number, Path(folder))
            if verdict == "invalid":
                invalid[why] += 1
            elif verdict == "refused":
                tally.refused[re.sub(r"; give --shape.*", "", why)] += 1
            elif verdict == "wrong":
                tally.wrong.append(f"draw {number}: {why}")
            else:
                setattr(tally, verdict, getattr(tally, verdict) + 1)
            if invalid.total() > _MOST_INVALID * (tally.total + 2):
                tally.wrong.append(f"the judge takes too few draws: {invalid.most_common(1)[0][0]}")
                break
    if tally.total == tally.refused.total() and not tally.wrong:
        tally.wrong.append(f"every draw is refused: {tally.refused.most_common(1)[0][0]}")
    return tally
