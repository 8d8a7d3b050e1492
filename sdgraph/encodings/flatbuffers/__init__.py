"""Reading, building and verifying FlatBuffers of any schema, a column at a time.

A column is one field of many tables of one type. scripts/generate.py compiles .fbs files into a
`Schema`, which all three parts take:

    region = Region(schema, data, path, len(data))
    TableVerifier(region, report).verify_root("Model")
    names = read_root(region, "Model").vector("tensors").all().strings("name")

    builder = Builder(schema)
    root = builder.records("Model", [{"tensors": [{"name": "x"}]}])
    data = builder.to_bytes("Model", root.item())
"""
