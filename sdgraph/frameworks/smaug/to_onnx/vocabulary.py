"""What the rules from SMAUG share: computing in float32, and activations."""

from collections.abc import Callable, Mapping

from sdgraph.frameworks.smaug.calls import Call
from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules


def arithmetic(rules: Rules, names: str) -> Callable[[Callable[..., Ref]], None]:
    """Register the rule of ops that compute, as opposed to those that move data.

    The function gets the call, and the inputs in float32. Its result goes through any fused
    activation, and is cast to the output's dtype.
    """

    def register(compute: Callable[..., Ref]) -> None:
        @rules.op(names)
        def rule(b: Builder, *inputs: Ref, call: Call) -> Ref:
            result = compute(b, call, *(b.cast(x, "float32") for x in inputs))
            if (
                call.op in ("Convolution3d", "InnerProduct", "BatchNorm")
                and call.attrs["activation"]
            ):
                result = activated(b, call, result, call.attrs["activation"], call.attrs)
            return b.cast(result, call.outputs[0].element or inputs[0])

    return register


def _positive_part(b: Builder, x: Ref) -> Ref:
    """Compute a ReLU that gives zero for NaN. Only ONNX itself has that as one node."""
    if b.is_portable:
        return b.ThresholdedRelu(x, alpha=0.0)
    return b.Where(b.Greater(x, 0), x, b.const(0, x))


def activated(b: Builder, call: Call, x: Ref, op: str, numbers: Mapping[str, float]) -> Ref:
    """Apply the activation `op`, with the parameters in `numbers`.

    SMV's ReLU and LReLU keep only what compares with zero, so they give zero for NaN.
    """
    is_smv = bool(call.inputs[0].alignment)
    match op:
        case "ReLU" if is_smv:
            return _positive_part(b, x)
        case "LReLU" if is_smv:
            return b.Where(b.Less(x, 0), b.Mul(x, numbers["slope"]), _positive_part(b, x))
        case "LReLU":
            return b.LeakyRelu(x, alpha=numbers["slope"])
        case "ELU":
            return b.Elu(x, alpha=numbers["alpha"])
        case "SELU":
            return b.Selu(x, alpha=numbers["alpha"], gamma=numbers["lambda_param"])
        case "HardTanh" if numbers["min"] > numbers["max"]:
            # Clip would give the upper bound throughout.
            low, high = b.const(numbers["min"], x), b.const(numbers["max"], x)
            return b.Where(b.Less(x, low), low, b.Where(b.Greater(x, high), high, x))
        case "HardTanh":
            return b.Clip(x, numbers["min"], numbers["max"])
    return b.add({"ReLU": "Relu"}.get(op, op), [x], {})[0]
