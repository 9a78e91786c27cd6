"""Runs a program's syntax tree once, on symbolic values, and records what a sample must do.

What does not depend on the parameters or the draws is computed on the spot. Functions, objects and
small containers dissolve into numbers. Nothing that the program was given is ever written to.
"""
