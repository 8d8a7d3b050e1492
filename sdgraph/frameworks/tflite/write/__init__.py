"""Writing a .tflite file."""
