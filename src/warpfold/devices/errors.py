"""The errors of every device. They are apart, so that `import warpfold` loads no IR."""

INSTALL_CUDA = 'In a clone of warpfold: pip install ".[cuda]", or ".[cuda12]" beside CUDA 12'


class DeviceError(RuntimeError):
    """A device is missing, or cannot do what was asked. The message names a remedy."""

    __module__ = "warpfold"


def out_of_memory(title: str) -> DeviceError:
    return DeviceError(
        f"{title} ran out of memory. Free some, pass the data in smaller parts, or use "
        "device='cpu' on arrays in host memory."
    )


def require_one_buffer(title: str, size: int, limit: int) -> None:
    if size > limit:
        raise DeviceError(
            f"{title} cannot hold {size:,} bytes in one buffer; its limit is {limit:,}. "
            "Pass the data in smaller parts, or use device='cpu'."
        )
