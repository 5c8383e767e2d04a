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


def discounted_returns(rewards, gamma):
    returns, total = [], 0.0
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
        if scale != "none":
            pool = group if scale == "group" else [rewards[j] for j in present]
            advantages[i] /= std(pool, ddof) + eps
    return advantages
