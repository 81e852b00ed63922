"""The error of every device. It is apart, so that `import warpfold` loads no IR."""


class DeviceError(RuntimeError):
    """A device is missing, or cannot do what was asked. The message names a remedy."""

    __module__ = "warpfold"
