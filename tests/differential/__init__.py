"""Differential tests: drawn models, translated by us and run by their own framework.

A suite is a module named for its direction, such as `tensorflow_to_onnx`. It has:

- `RULES`: the names in sdgraph's own table, so that a new rule is drawn without being listed here.
- `attempt(rule, draw, folder)`: draws one model that uses the rule, and compares. It raises `Invalid`
  if the judge does not take the model, `Wrong` if our result differs, and lets a refusal through.
"""
