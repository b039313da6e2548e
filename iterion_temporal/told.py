"""A failure that a person reads in the Temporal UI."""

from temporalio.api.failure.v1 import Failure
from temporalio.converter import DataConverter
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory


class Told(ApplicationError):
    """It is no fault of ours, so it goes without the stack trace that would bury its message."""

    def __init__(self, message: str, code: str, *details: object) -> None:
        benign = ApplicationErrorCategory.BENIGN
        super().__init__(message, *details, type=code, non_retryable=True, category=benign)
        converter, failure = DataConverter.default, Failure()
        self._told: Failure | None = None
        converter.failure_converter.to_failure(self, converter.payload_converter, failure)
        self._told = failure  # made before it is raised, when there is no trace yet

    @property
    def failure(self) -> Failure | None:
        return self._told
