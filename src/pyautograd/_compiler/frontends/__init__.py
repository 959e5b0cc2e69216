"""The users of the compiler. Each chooses a recording policy, a cache key and an executor."""
