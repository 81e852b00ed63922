"""Traces a call on real arrays, and runs the graph on the device and library they belong to."""
