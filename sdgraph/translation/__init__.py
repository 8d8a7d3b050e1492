"""The translator: it runs a dialect's rules on a builder of ONNX nodes, and a target's on those."""
