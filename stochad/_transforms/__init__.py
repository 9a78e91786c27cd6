"""Derivatives of deterministic functions, `vmap`, and the graph that users can see."""
