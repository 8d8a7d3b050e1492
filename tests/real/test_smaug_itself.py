"""What the other tests assume of SMAUG, held against the program that SDGRAPH_SMAUG names."""

import numpy as np
import pytest
from differential.draws import Draw
from differential.smaug_to_onnx import RULES, drawn_model
from differential.verdicts import Wrong, require_equal
from support import smaug_files, smaug_numpy, smaug_program
from support.smaug_limits import LIMITS
from support.translation import error_of, light_model, on_onnxruntime, quietly

import sdgraph

pytestmark = pytest.mark.skipif(not smaug_program.PROGRAM, reason="SDGRAPH_SMAUG is not set")


def require_agreement(model, scale):
    expected = smaug_program.run(model.topology, model.params)
    found = smaug_numpy.run(model.topology, model.params)
    require_equal([found[name] for name in expected], list(expected.values()), scale)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("op", RULES)
def test_the_numpy_model_matches_it_on_all_that_passes_check(op, tmp_path):
    compared = 0
    for number in range(40):
        model = drawn_model(op, Draw(op, number))
        if all(p.severity != "error" for p in sdgraph.check(model.write(tmp_path))):
            require_agreement(model, model.scale)
            compared += 1
    assert compared


@pytest.mark.parametrize("name", LIMITS)
def test_each_limit_lies_between_its_two_models(name):
    _, within, beyond = LIMITS[name]
    require_agreement(within(), 0)
    with pytest.raises((smaug_files.Aborted, Wrong)):
        require_agreement(beyond(), 0)


@pytest.mark.parametrize(("backend", "dtype"), [("reference", np.float32), ("smv", np.float16)])
def test_it_runs_squeezenet(backend, dtype, tmp_path):
    source, feeds = light_model("squeezenet", tmp_path)
    path, _ = quietly(sdgraph.convert, source, tmp_path / "m_topo.pbtxt", backend=backend)
    found = smaug_program.run(
        *smaug_files.read(path, {k: a.astype(dtype) for k, a in feeds.items()})
    )
    for name, expected in on_onnxruntime(source, feeds).items():
        assert error_of(found[name], expected) < (1e-2 if backend == "smv" else 1e-4)
