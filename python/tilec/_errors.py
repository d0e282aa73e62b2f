"""The exceptions that stand for libtile's statuses."""


class Error(Exception):
    """The base of the exceptions below. A missing file is an OSError, and a lack of memory a MemoryError."""


class ArgumentError(Error, TypeError):
    """An argument or option is not acceptable."""


class CompileError(Error):
    """The source is wrong, or cannot be compiled for these arguments. The message shows the line."""


class DeviceError(Error, RuntimeError):
    """The device is missing, or failed."""


class GradientError(Error, RuntimeError):
    """A gradient is needed that no @backward gives."""


class KernelAssertionError(Error, AssertionError):
    """A running kernel failed an assert or a check."""


_BY_STATUS: dict[int, type[Exception]] = {
    1: ArgumentError,
    2: CompileError,
    3: MemoryError,
    4: DeviceError,
    5: OSError,
    6: KernelAssertionError,
}


def make_error(status: int, message: str) -> Exception:
    return _BY_STATUS.get(status, Error)(message)
