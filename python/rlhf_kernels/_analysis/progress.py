"""The sections that show how a run is going: accuracy, length, entropy and the user's metrics."""

from __future__ import annotations

import numpy as np

from rlhf_kernels._analysis.section import Section, has_steps, over_time, percent
from rlhf_kernels._analysis.survey import Survey
from rlhf_kernels._report import charts


def accuracy(survey: Survey) -> Section:
    section, known = Section("Accuracy against reward"), ~np.isnan(survey.columns["accuracy"])
    if not known.any():
        section.needs = "answers to grade against ground_truth, or --column correct=KEY"
        return section
    step, correct, reward, sets = (
        survey.columns[name][known] for name in ("step", "accuracy", "reward", "set")
    )
    section.facts["Correct"] = percent(correct.mean())
    has_reward = not (survey.referee.grades_are_rewards or np.isnan(reward).all())
    if has_steps(step):
        section.follows = "accuracy"
        section.caption = "Solid: the share of correct answers."
        section.caption += " Dashed: the mean reward, on the right axis." * has_reward
        rewards = reward if has_reward else None
        section.draw = lambda axes: charts.shares(axes, step, correct, sets, "% correct", rewards)
    elif has_reward:
        kinds = {"correct": reward[correct >= 1], "not correct": reward[correct < 1]}
        means = {kind: np.nanmean(x) for kind, x in kinds.items() if not np.isnan(x).all()}
        section.caption = "A correct answer should earn more than any other."
        section.draw = lambda axes: charts.bars(axes, means, "mean reward")
    return section


def length(survey: Survey) -> Section:
    if np.isnan(survey.columns["length"]).all():
        return Section("Length", needs="response or log_probs_policy")
    return over_time(survey, "Length", "length", f"length in {survey.length_unit}")


def entropy(survey: Survey) -> Section:
    if np.isnan(survey.columns["entropy"]).all():
        return Section("Entropy", needs="log_probs_policy")
    section = over_time(survey, "Entropy", "entropy", "entropy")
    section.caption = f"Of the sampled tokens, in nats a token. {section.caption}"
    return section


def trends(survey: Survey) -> Section:
    needs = "two steps or more; name the column with --column step=KEY"
    return Section(
        "Warnings about trends", needs="" if has_steps(survey.columns["step"]) else needs
    )


def metrics(survey: Survey) -> list[Section]:
    return [
        Section(key, needs="a number in that column")
        if np.isnan(survey.columns[name]).all()
        else over_time(survey, key, name, key)
        for name, key in survey.metrics.items()
    ]
