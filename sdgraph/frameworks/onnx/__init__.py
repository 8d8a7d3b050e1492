"""ONNX models, read and written without the onnx package."""
