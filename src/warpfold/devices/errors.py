"""The errors of every device. They are apart, so that `import warpfold` loads no IR."""

from warpfold.errors import ExplainedError

INSTALL_CUDA = 'In a clone of warpfold: pip install ".[cuda]", or ".[cuda12]" beside CUDA 12'


class DeviceError(ExplainedError, RuntimeError):
    """A device cannot do what was asked. The message names a remedy.

    Examples:
        >>> a, b = np.ones(4, np.float32), wf.to_device(np.ones(4, np.float32), "wgpu")
        >>> try:
        ...     wf.cov(a, b)
        ... except wf.DeviceError as error:
        ...     print("move one of them")
        move one of them
    """

    __module__ = "warpfold"
    section = "a-device-cannot-do-it"


class DeviceUnavailableError(DeviceError):
    """A device, its driver or its Python package is missing. The message says what to install.

    Examples:
        >>> try:
        ...     with wf.options(device="cuda"):
        ...         total = wf.sum(np.ones(4))
        ... except wf.DeviceUnavailableError:
        ...     total = wf.sum(np.ones(4))
        >>> total
        np.float64(4.0)
    """

    __module__ = "warpfold"
    section = "a-device-is-missing"


class DeviceMemoryError(DeviceError):
    """The data does not fit in a device's memory, or in one of its buffers.

    Examples:
        >>> x = np.ones(4, np.float32)
        >>> try:
        ...     x = wf.to_device(x, "wgpu")
        ... except wf.DeviceMemoryError:
        ...     pass  # It stays on the host.
        >>> float(wf.sum(x))
        4.0
    """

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
