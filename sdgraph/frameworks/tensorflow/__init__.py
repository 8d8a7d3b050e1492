"""TensorFlow's GraphDef, read and written without TensorFlow."""
