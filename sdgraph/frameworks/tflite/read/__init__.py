"""Reading a .tflite file."""
