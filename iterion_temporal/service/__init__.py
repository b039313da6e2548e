"""A store's background service: a Temporal server, a worker, and a supervisor of both."""
