"""Turns an argument, in whatever container, into data that the extension reads.

It lies below `_ragged/`, because the constructors of `Ragged` need it too.
"""
