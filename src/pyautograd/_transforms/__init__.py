"""The batching that both `autograd` and `func` are built on."""
