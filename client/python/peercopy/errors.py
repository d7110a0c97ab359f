"""The exceptions, one for each status code."""


class Error(Exception):
    """A failed call. `reason` is for programs to test, such as "BUFFER_NOT_FOUND"."""

    reason: str = ""


class InvalidArgumentError(Error, ValueError):
    """The request makes no sense."""


class OutOfRangeError(Error, ValueError):
    """A range runs past the end."""


class NotFoundError(Error, LookupError):
    """There is no such buffer, kernel, device, counter or file."""


class AlreadyExistsError(Error):
    """The name is taken."""


class FailedPreconditionError(Error):
    """The request cannot be met as things stand."""


class PermissionDeniedError(Error):
    """The caller's tenant may not do that."""


class AbortedError(Error):
    """Another call got in between. Trying again may work."""


class ResourceExhaustedError(Error):
    """Memory ran out, or a limit was reached."""


class CancelledError(Error):
    """The operation was cancelled."""


class DeadlineExceededError(Error, TimeoutError):
    """The timeout passed."""


class UnavailableError(Error, ConnectionError):
    """The daemon is out of reach or not serving. With OUTCOME_UNKNOWN, the call may have run."""


class InternalError(Error):
    """The driver failed."""


class DataLossError(Error):
    """Bytes were damaged on their way, and were not written."""


_BY_CODE: dict[str, type[Error]] = {
    "INVALID_ARGUMENT": InvalidArgumentError,
    "OUT_OF_RANGE": OutOfRangeError,
    "NOT_FOUND": NotFoundError,
    "ALREADY_EXISTS": AlreadyExistsError,
    "FAILED_PRECONDITION": FailedPreconditionError,
    "PERMISSION_DENIED": PermissionDeniedError,
    "ABORTED": AbortedError,
    "RESOURCE_EXHAUSTED": ResourceExhaustedError,
    "CANCELLED": CancelledError,
    "DEADLINE_EXCEEDED": DeadlineExceededError,
    "UNAVAILABLE": UnavailableError,
    "INTERNAL": InternalError,
    "DATA_LOSS": DataLossError,
}


def _from_status(code: str, reason: str, message: bytes) -> Error:
    error = _BY_CODE.get(code, Error)(message.decode(errors="replace"))
    error.reason = reason
    return error
