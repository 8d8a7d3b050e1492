import os

# Without oneDNN, TensorFlow has no channels-first kernels for a CPU.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"
