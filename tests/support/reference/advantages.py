"""Advantages as plain float64 loops. Rows hold valid tokens only."""

import math
import statistics


def gae(rewards, values, gamma, lam, bootstrap):
    advantages, advantage, next_value = [], 0.0, bootstrap
    for reward, value in zip(reversed(rewards), reversed(values), strict=True):
        advantage = reward + gamma * next_value - value + gamma * lam * advantage
        advantages.append(advantage)
        next_value = value
    return advantages[::-1]


def discounted_returns(rewards, gamma, bootstrap=0.0):
    returns, total = [], bootstrap
    for reward in reversed(rewards):
        total = reward + gamma * total
        returns.append(total)
    return returns[::-1]


def std(values, ddof):
    if len(values) < 2:
        return 0.0
    return statistics.stdev(values) if ddof else statistics.pstdev(values)


def group_advantages(rewards, labels, lengths, baseline, scale, ddof, eps):
    present = [i for i, reward in enumerate(rewards) if not math.isnan(reward)]
    advantages = [0.0] * len(rewards)
    for i in present:
        members = [j for j in present if labels[j] == labels[i]]
        group = [rewards[j] for j in members]
        if len(set(group)) < 2:
            continue
        centre = statistics.mean(group)
        if baseline == "leave_one_out":
            centre = statistics.mean(rewards[j] for j in members if j != i)
        elif baseline == "length_weighted" and any(lengths[j] for j in members):
            total = sum(lengths[j] for j in members)
            centre = sum(lengths[j] * rewards[j] for j in members) / total
        advantages[i] = rewards[i] - centre
        if scale == "mean":
            unit = abs(statistics.mean(group)) + eps
            advantages[i] = advantages[i] / unit if unit else 0.0
        elif scale != "none":
            pool = group if scale == "group" else [rewards[j] for j in present]
            advantages[i] /= std(pool, ddof) + eps
    return advantages


def trajectory_advantages(rewards, labels, trajectories, lengths, **options):
    keys = list(zip(labels, trajectories, strict=True))
    votes, totals = dict.fromkeys(keys, math.nan), dict.fromkeys(keys, 0)
    for key, reward, length in zip(keys, rewards, lengths, strict=True):
        totals[key] += length
        if not math.isnan(reward):
            votes[key] = reward
    advantages = group_advantages(
        list(votes.values()), [label for label, _ in votes], list(totals.values()), **options
    )
    return [advantages[list(votes).index(key)] for key in keys]
