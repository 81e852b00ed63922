"""Derives the backward pass of a graph, as another graph for the same compiler."""
