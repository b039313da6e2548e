"""The Temporal workflow: a thin driver of the engine."""
