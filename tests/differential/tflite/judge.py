"""LiteRT's interpreter, in a child process. It has three sets of kernels."""

from differential.child import Child

KERNELS = REFERENCE, OPTIMISED, XNNPACK = "BUILTIN_REF", "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "AUTO"
# Takes a file's bytes, the feeds of each call and the kernels. Gives the outputs of each call.
run = Child("differential.tflite.judge:results")


def results(data, calls, kernels=REFERENCE, signature=None):
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    resolver = OpResolverType[kernels]
    interpreter = Interpreter(model_content=data, experimental_op_resolver_type=resolver)
    if signature:
        return [interpreter.get_signature_runner(signature)(**feeds) for feeds in calls]
    for given in interpreter.get_input_details():
        if (shape := calls[0][given["name"]].shape) != tuple(given["shape"]):
            interpreter.resize_tensor_input(given["index"], shape)
    interpreter.allocate_tensors()
    found = []
    for feeds in calls:
        for given in interpreter.get_input_details():
            interpreter.set_tensor(given["index"], feeds[given["name"]])
        interpreter.invoke()
        outputs = interpreter.get_output_details()
        found.append({each["name"]: interpreter.get_tensor(each["index"]) for each in outputs})
    return found
