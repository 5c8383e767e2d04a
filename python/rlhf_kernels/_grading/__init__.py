"""Finding a response's final answer, reading it into a tree, and comparing it with a reference.

A policy is paid for fooling this code. So what is in doubt is not read, and all work is bounded by
sizes and counts, never by a clock. The only state is mpmath's.
"""
