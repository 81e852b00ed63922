"""Turn lowered IR into what a device runs."""
