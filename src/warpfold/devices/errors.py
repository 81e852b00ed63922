"""The errors of every device. They are apart, so that `import warpfold` loads no IR."""

from warpfold.errors import ExplainedError

INSTALL_CUDA = 'In a clone of warpfold: pip install ".[cuda]", or ".[cuda12]" beside CUDA 12'


class DeviceError(ExplainedError, RuntimeError):
    """A device cannot do what was asked. The message names a remedy."""

    __module__ = "warpfold"
    section = "a-device-cannot-do-it"


class DeviceUnavailableError(DeviceError):
    """A device, its driver or its Python package is missing. The message says what to install."""

    __module__ = "warpfold"
    section = "a-device-is-missing"


class DeviceMemoryError(DeviceError):
    """The data does not fit in a device's memory, or in one of its buffers."""

    __module__ = "warpfold"
    section = "a-device-is-out-of-memory"


def out_of_memory(title: str) -> DeviceError:
    return DeviceMemoryError(
        f"{title} ran out of memory. Free some, pass the data in smaller parts, or use "
        "device='cpu' on arrays in host memory."
    )


def require_one_buffer(title: str, size: int, limit: int) -> None:
    if size > limit:
        raise DeviceMemoryError(
            f"{title} cannot hold {size:,} bytes in one buffer; its limit is {limit:,}. "
            "Pass the data in smaller parts, or use device='cpu'."
        )
