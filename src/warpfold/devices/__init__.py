"""The GPU devices. One launch path serves them all, so that each driver is thin."""
