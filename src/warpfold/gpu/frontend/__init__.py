"""Compiles a kernel's Python by walking its syntax tree.

What is known beforehand is evaluated as ordinary Python. What is not is a `Variable`, an `Array`
or a `Matrix`, and working with one emits IR.
"""
