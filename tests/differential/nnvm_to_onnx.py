"""nnvm.top's ops in numpy, against our translation on onnxruntime.

The judge is not NNVM, of which no runtime is to be had. It is our own model of its operators,
support/nnvm_numpy.py, written from NNVM's and topi's sources. A misreading of those that the model and
a rule share would go unseen here.
"""

from support import nnvm_numpy

from differential.nnvm import ops, shared_ops
from differential.nnvm.calls import Call
from differential.nnvm.models import Model
from differential.verdicts import Invalid, require_equal
from sdgraph.frameworks.nnvm.ops import NNVM
from sdgraph.frameworks.nnvm.tensor_ops import DTYPES
from sdgraph.frameworks.nnvm.to_onnx import rules

RULES = set(rules)
_RECIPES = shared_ops.recipes | ops.recipes


def attempt(rule, draw, folder):
    call = Call(NNVM.ops[rule], draw, DTYPES, _RECIPES.get(rule))
    model = Model(call, NNVM)
    try:
        expected = nnvm_numpy.evaluate(model.graph(), model.arrays)
    except nnvm_numpy.Undefined as error:
        raise Invalid(str(error)) from None
    found = model.translated_results(folder, expected)
    require_equal(found, expected, call.scale, call.precision)
