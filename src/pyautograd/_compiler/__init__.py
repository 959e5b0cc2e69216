"""What `compile`, `jit.trace`, `onnx.export`, compiled backward and `linearize` share.

A front end calls a function under the `recorder`, with a policy of its own, and gets a graph in the
`ir`. `validate` says whether that graph can stand in for the function, `guards` say for which
calls, and the `cache` keeps it. It runs through dispatch by `replay`, or else `partition` cuts it
into segments, which `_C/program` lowers and the `executor` runs.
"""
