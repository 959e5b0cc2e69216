"""The compiled core, in layers: memory, kernels, graph, dispatch, ops, function, api."""
