"""Running a GraphDef on TensorFlow's kernels, each set of them in a child process."""

from contextlib import suppress

from differential.child import Child, Failed
from differential.verdicts import Invalid

_QUIET = {"TF_CPP_MIN_LOG_LEVEL": "3", "OMP_NUM_THREADS": "1"}
_eigen = Child("differential.tensorflow.judge:_run", TF_ENABLE_ONEDNN_OPTS="0", **_QUIET)
_onednn = Child("differential.tensorflow.judge:_run", TF_ENABLE_ONEDNN_OPTS="1", **_QUIET)
_xla = Child("differential.tensorflow.judge:_run_compiled", **_QUIET)


def expected_of(data, feeds, outputs):
    """From the plain kernels. Only oneDNN has some, such as those for channels first."""
    try:
        return _eigen(data, feeds, outputs, False)
    except Failed as error:
        if not ("NHWC" in str(error) or "NDHWC" in str(error)):
            raise Invalid(str(error)[:200]) from None
    try:
        return _onednn(data, feeds, outputs, False)
    except Failed as error:
        raise Invalid(str(error)[:200]) from None


def other_results(data, feeds, outputs):
    """With the graph optimised, with oneDNN's kernels, and with both, as TensorFlow runs by default."""
    for kernels, is_optimised in ((_eigen, True), (_onednn, False), (_onednn, True)):
        with suppress(Failed):
            yield kernels(data, feeds, outputs, is_optimised)


def compiled_results(data, feeds, outputs):
    """From XLA's kernels."""
    with suppress(Failed):
        yield _xla(data, feeds, outputs)


def _run_compiled(data, feeds, outputs):
    import tensorflow as tf

    def run():
        given = {name: tf.constant(array) for name, array in feeds.items()}
        graph = tf.compat.v1.GraphDef.FromString(data)
        return tf.import_graph_def(graph, given, outputs)

    return [result.numpy() for result in tf.function(run, jit_compile=True, autograph=False)()]


def _run(data, feeds, outputs, is_optimised):
    import tensorflow as tf

    v1 = tf.compat.v1
    config = v1.ConfigProto(inter_op_parallelism_threads=-1, intra_op_parallelism_threads=1)
    if not is_optimised:
        config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
        config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default():
        tf.import_graph_def(v1.GraphDef.FromString(data), name="")
        with v1.Session(config=config) as session:
            return session.run(outputs, feeds)
