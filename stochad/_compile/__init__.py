"""The compiler, which turns a simulator into C for one whole sample.

    f, p, args ─ capture → Program ─ passes → Program ─ render → C ─ build → a function

Whatever it can't do raises `Uncompilable`. Whatever a sample can't do as Python would is a *fault*,
which ends the compiled run. In both cases the interpreter takes over.
"""
