"""The errors that users meet, sorted by who can fix them."""


class IterionError(Exception):
    """Something that the caller can put right. The message names the cause and the remedy."""

    exit_code = 1


class BadInput(IterionError):
    """A file or an option that cannot be used as given."""

    exit_code = 2


class NodeError(Exception):
    """A node cannot go on. The code, never the message, decides what the run does next."""

    def __init__(
        self, message: str, code: str = "EXECUTION_FAILED", retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.code = code
        self.retry_after = retry_after
