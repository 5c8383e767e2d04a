"""Turns as plain loops over one row, whose masked tokens are still in it."""

import math


def positions(keep, trailing=False):
    """Those of each turn."""
    turns = []
    for at, valid in enumerate(keep):
        if valid and (at == 0 or not keep[at - 1]):
            turns.append([])
        if valid or (trailing and turns):
            turns[-1].append(at)
    return turns


def sums(keep, row, trailing=False):
    return [math.fsum(row[at] for at in turn) for turn in positions(keep, trailing)]


def ends(keep, row, which):
    return [row[turn[which]] for turn in positions(keep)]


def to_tokens(keep, per_turn, at):
    row = [0.0] * len(keep)
    for turn, value in zip(positions(keep), per_turn, strict=True):
        for position in turn if at == "all" else turn[-1:]:
            row[position] = value
    return row
