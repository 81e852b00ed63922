"""Passes from IR to IR, which expand what a target cannot do itself."""
