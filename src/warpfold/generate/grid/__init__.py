"""Generates a GPU kernel as IR: thread, then subgroup, then workgroup. `plan.grid` describes it."""
