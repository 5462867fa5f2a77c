"""The same small app on each system. Each module has a `Producer`, and each peer's a `work` too."""
