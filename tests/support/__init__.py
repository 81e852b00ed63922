"""What the tests share: references, sample kernels, and stand-ins for devices."""
