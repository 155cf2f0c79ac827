"""`jit`: capturing the launches of a call, and replaying them for later calls."""
