"""Holding an ONNX model to onnx.checker, and running it on onnxruntime in a child process."""

from pathlib import Path

import numpy as np
import onnx

from differential.child import Child, Failed
from differential.verdicts import Wrong

# See "Quantised models" in docs/tflite.md.
_CPU = Path("/proc/cpuinfo")
_SATURATES = not (_CPU.exists() and "vnni" in _CPU.read_text())
_runtime = Child("differential.onnx_runs:_run")


def results_of(model, feeds):
    """The outputs by name, of a ModelProto or a path. Raises Wrong if it is invalid or fails."""
    model = model if isinstance(model, onnx.ModelProto) else onnx.load(model)
    try:
        return _runtime(model.SerializeToString(), feeds)
    except Failed as error:
        raise Wrong(f"the model does not run: {error}") from None


def session_of(data):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    if _SATURATES:
        options.add_session_config_entry("session.disable_quant_qdq", "1")
    return onnxruntime.InferenceSession(data, options)


def _run(data, feeds):
    model = onnx.load_from_string(data)
    _check(model)
    session = session_of(data)
    given = {info.name: feeds[info.name] for info in model.graph.input if info.name in feeds}
    names = [info.name for info in model.graph.output]
    types = [info.type.tensor_type.elem_type for info in (*model.graph.input, *model.graph.output)]
    if onnx.TensorProto.BFLOAT16 in types:
        values = {name: _ort_value(array) for name, array in given.items()}
        results = list(map(_array, session.run_with_ort_values(names, values)))
    else:
        results = session.run(names, given)
    for info, result in zip(model.graph.output, results, strict=True):
        _require_declared_shape(info, result)
    return dict(zip(names, results, strict=True))


def _check(model):
    """The checker wants a rank for every input and output, which not every source has."""
    infos = (*model.graph.input, *model.graph.output)
    if all(info.type.tensor_type.HasField("shape") for info in infos):
        onnx.checker.check_model(model, full_check=True)
    else:
        onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)


def _require_declared_shape(info, result):
    """onnxruntime only warns of an output that is not as the model declares it."""
    if info.type.tensor_type.HasField("shape"):
        dims = [
            d.dim_value if d.HasField("dim_value") else None
            for d in info.type.tensor_type.shape.dim
        ]
        pairs = zip(dims, result.shape, strict=False)
        if len(dims) != result.ndim or any(dim not in (None, size) for dim, size in pairs):
            raise ValueError(f"{info.name} is declared {dims}, but is {result.shape}")


def _ort_value(array):
    from onnxruntime import OrtValue

    array = np.array(array, order="C")
    if array.dtype.name != "bfloat16":
        return OrtValue.ortvalue_from_numpy(array)
    return OrtValue.ortvalue_from_numpy_with_onnx_type(array.view("u2"), onnx.TensorProto.BFLOAT16)


def _array(value):
    import ctypes

    import ml_dtypes

    if value.element_type() != onnx.TensorProto.BFLOAT16:
        return value.numpy().copy()
    size = value.tensor_size_in_bytes()
    data = ctypes.string_at(value.data_ptr(), size) if size else b""
    return np.frombuffer(data, ml_dtypes.bfloat16).reshape(value.shape())
