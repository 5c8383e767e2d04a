"""What a survey says about a run: one section for each question, with its figures and warnings."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

import rlhf_kernels as rk
from rlhf_kernels._analysis.grades import MAX_UNANSWERED
from rlhf_kernels._analysis.section import Chart, Section, has_steps, over_time, trend
from rlhf_kernels._analysis.survey import CLIP_BAND, RATIO_EDGES, Survey
from rlhf_kernels._analysis.trend_warnings import has_learnt
from rlhf_kernels._analysis.words import percent
from rlhf_kernels._rollouts.groups import NO_GROUP

# Rules of thumb; docs/report.md lists them.
_MAX_SILENT_GROUPS = 0.5
_MAX_OUTSIDE_BAND = 0.2
_MAX_MALFORMED = 0.1
_MAX_PENALTY_SHARE = 0.5

_LOG_PROBS = "log_probs_policy and log_probs_reference"
_REWARD = "reward, or response and ground_truth"
_LOGGED = {title: title.lower() for title in ("Reward", "Length", "Entropy", "KL")}
_LOGGED["Accuracy against reward"] = "correct"
_NEEDS = {"reward": _REWARD, "kl": _LOG_PROBS}


def sections(survey: Survey, settings: Mapping[str, float]) -> list[Section]:
    step, reward, kl = (survey.columns[name] for name in ("step", "reward", "kl"))
    length, metrics = f"length in {survey.length_unit}", survey.metrics.items()
    steps = "" if has_steps(step) else "two steps or more; name the column with --column step=KEY"
    validation = over_time(survey, "Validation score", "validation", "validation score", "")
    found = [
        _reward(survey),
        _accuracy(survey),
        *([validation] if validation.chart else []),
        over_time(survey, "Length", "length", length, "response or log_probs_policy"),
        _entropy(survey),
        _groups(survey),
        *(over_time(survey, key, name, key, "a number in that column") for name, key in metrics),
        _kl(survey, settings.get("kl_target")),
        _reward_against_kl(reward, kl),
        _penalty(step, reward, kl, settings),
        _ratios(survey),
        _formats(survey),
        Section("Warnings about trends", needs=steps),
    ]
    return [one for one in map(_of_a_log, found) if one] if survey.is_log else found


def _of_a_log(section: Section) -> Section | None:
    """A log lacks a column because it has another name, or else can never have it."""
    if not section.needs or section.chart or section.title == "Warnings about trends":
        return section
    name = _LOGGED.get(section.title)
    return Section(section.title, needs=f"--column {name}=KEY") if name else None


def _reward(survey: Survey) -> Section:
    missing = np.isnan(survey.columns["reward"])
    section = over_time(survey, "Reward", "reward", "reward", _REWARD)
    if survey.grader.grades_are_rewards:
        section.caption += " Without a reward column, a correct answer counts 1 and any other 0."
    if missing.any() and not (section.needs or survey.is_log):
        section.warnings.append(f"{missing.sum():,} of {len(missing):,} responses have no reward")
    return section


def _accuracy(survey: Survey) -> Section:
    section, known = Section("Accuracy against reward"), ~np.isnan(survey.columns["accuracy"])
    if not known.any():
        section.needs = "answers to grade against ground_truth, or --column correct=KEY"
        return section
    step, correct, reward, sets = (survey.columns[x] for x in ("step", "accuracy", "reward", "set"))
    section.facts["Correct"] = percent(correct[known].mean())
    # A log has its reward at other steps. A response without a verdict is of another task.
    reward = reward if survey.is_log else np.where(known, reward, np.nan)
    has_reward = not (survey.grader.grades_are_rewards or np.isnan(reward).all())
    if has_steps(step[known]):
        section.follows, section.trend = "accuracy", trend(survey, "accuracy", "Accuracy")
        section.caption = "Solid: the share of correct answers."
        if has_reward:
            section.caption += " Dashed: the mean reward, on the right axis."
        rewards = reward if has_reward else None
        section.chart = Chart("shares", (step, correct, sets, "% correct", rewards))
    elif has_reward and not survey.is_log:
        kinds = {"correct": reward[correct >= 1], "not correct": reward[correct < 1]}
        means = {kind: np.nanmean(x) for kind, x in kinds.items() if not np.isnan(x).all()}
        section.caption = "A correct answer should earn more than any other."
        section.chart = Chart("bars", (means, "mean reward"))
    return section


def _entropy(survey: Survey) -> Section:
    section = over_time(survey, "Entropy", "entropy", "entropy", "log_probs_policy")
    if not survey.is_log:
        section.caption = f"Of the sampled tokens, in nats per token. {section.caption}"
    return section


def _last_batch(step: Any, kl: Any) -> tuple[float, str]:
    """The mean KL that a controller would see next, and words for where it is from."""
    known = ~np.isnan(kl)
    step, kl = step[known], kl[known]
    if not has_steps(step):
        return float(kl.mean()), ""
    return float(kl[step == np.nanmax(step)].mean()), " in the last step"


def _kl(survey: Survey, target: float | None) -> Section:
    step, kl = survey.columns["step"], survey.columns["kl"]
    if (section := over_time(survey, "KL", "kl", "KL", _LOG_PROBS, target)).needs:
        return section
    if not survey.is_log:
        section.caption = f"In nats per response. {section.caption}"
    mean, when = _last_batch(step, kl)
    if target is not None and rk.ThresholdController(1.0, target).update(mean) > 1:
        section.warnings.append(
            f"The mean KL{when}, {mean:.3g}, is {mean / target:.1f} times the target"
        )
    return section


def _lacking(**columns: Any) -> str:
    lacking = [_NEEDS[name] for name, values in columns.items() if np.isnan(values).all()]
    return "; ".join(lacking) or "a reward and log-probs for the same responses"


def _reward_against_kl(reward: Any, kl: Any) -> Section:
    section, both = Section("Reward against KL"), ~np.isnan(reward + kl)
    if not both.any():
        section.needs = _lacking(reward=reward, kl=kl)
        return section
    reward, kl = reward[both], kl[both]
    section.caption = "Where reward rises with KL, the policy earns it by leaving the reference."
    section.chart = Chart("scatter", (kl, reward))
    if np.ptp(reward) > 0 and np.ptp(kl) > 0:
        correlation = np.corrcoef(reward, kl)[0, 1]
        section.caption = f"The correlation is {correlation:.2f}. {section.caption}"
    return section


def _penalty(step: Any, reward: Any, kl: Any, settings: Mapping[str, float]) -> Section:
    section, both = Section("KL penalty"), ~np.isnan(reward + kl)
    if not both.any() or "beta" not in settings:
        section.needs = "--beta and --kl-target" if both.any() else _lacking(reward=reward, kl=kl)
        return section
    beta = settings["beta"]
    sizes = {"|reward|": np.abs(reward[both]), "|beta \N{MIDDLE DOT} KL|": np.abs(beta * kl[both])}
    section.caption = f"The mean size of the reward and of the penalty at beta {beta:g}."
    section.chart = (
        Chart("lines_by_step", (step[both], sizes, "mean"))
        if has_steps(step[both])
        else Chart("bars", ({label: size.mean() for label, size in sizes.items()}, "mean"))
    )
    earned, paid = (size.mean() for size in sizes.values())
    if earned > 0:
        section.facts["Penalty / reward"] = percent(paid / earned)
        if paid / earned > _MAX_PENALTY_SHARE:
            section.warnings.append(f"The KL penalty is {percent(paid / earned)} of the reward")
    if "kl_target" not in settings:
        section.needs = "--kl-target, for the next beta"
        return section
    options = {"factor": settings["beta_update_factor"]} if "beta_update_factor" in settings else {}
    controller = rk.ThresholdController(beta, settings["kl_target"], min_beta=0.0, **options)
    mean, when = _last_batch(step, kl)
    section.facts["Next beta"] = f"{controller.update(mean):.4g}"
    section.caption += f" The next beta follows from the mean KL{when}."
    return section


def _groups(survey: Survey) -> Section:
    reward, group = survey.groups.counted(survey.columns["reward"]), survey.groups.numbers
    section, usable = Section("Groups with no signal"), (group != NO_GROUP) & ~np.isnan(reward)
    if not usable.any():
        section.needs = _REWARD if np.isnan(reward).all() else "prompt_id or prompt"
        return section
    stats = rk.group_stats(reward[usable], group[usable])
    real = stats.size > 1
    if not real.any():
        section.needs = "two or more responses to a prompt"
        return section
    silent = ~stats.informative[real]
    firsts = np.flatnonzero(usable)[np.unique(stats.group, return_index=True)[1][real]]
    step, sets = survey.columns["step"][firsts], survey.columns["set"][firsts]
    section.follows = "signal" if has_steps(step) else ""
    section.facts[section.title] = percent(silent.mean())
    section.caption = (
        f"{silent.sum():,} of {len(silent):,} groups have equal rewards, so their advantages are 0."
    )
    if not real.all():
        section.caption += f" {(~real).sum():,} groups of one response are not counted."
    counts = {"rewards differ": (~silent).sum(), "all equal": silent.sum()}
    section.chart = (
        Chart("shares", (step, silent, sets, "% of groups", None))
        if has_steps(step)
        else Chart("bars", (counts, "groups"))
    )
    # Groups fall silent in any run that masters its prompts.
    if silent.mean() > _MAX_SILENT_GROUPS and not has_learnt(survey.columns):
        section.warnings.append(f"{percent(silent.mean())} of groups have equal rewards")
    return section


def _ratios(survey: Survey) -> Section:
    section, tokens = Section("Ratios against the clip band"), survey.ratio_counts.sum()
    if not tokens:
        section.needs = "log_probs_policy and log_probs_updated"
        return section
    share, band = survey.ratios_outside / tokens, CLIP_BAND
    section.facts["Tokens outside the clip band"] = percent(share)
    section.caption = (
        f"{survey.ratios_outside:,} of {tokens:,} tokens moved outside {band[0]:g} to {band[1]:g} "
        "in the update. The end bars hold everything beyond them."
    )
    section.chart = Chart("ratios", (survey.ratio_counts, RATIO_EDGES, band))
    if share > _MAX_OUTSIDE_BAND:
        section.warnings.append(f"{percent(share)} of tokens have a ratio outside the clip band")
    return section


def _formats(survey: Survey) -> Section:
    section, statuses = Section("Format failures"), survey.statuses
    if judged := statuses.total() - statuses["bad_reference"]:
        unanswered = statuses["no_answer"] / judged
        if unanswered > MAX_UNANSWERED and survey.grader.grades_are_rewards:
            lacking = survey.grader.what_is_lacking()
            section.warnings.append(f"{percent(unanswered)} of responses have {lacking}")
        if statuses["bad_reference"]:
            section.warnings.append(f"{statuses['bad_reference']:,} responses have no ground truth")
    # A task that never asks for the tags has not failed by leaving them out.
    if not survey.uses_tags:
        section.needs = "a response column with <think> or <answer> tags"
        return section
    total = survey.formats.total()
    failed = total - survey.formats["well formed"]
    section.facts["Format failures"] = percent(failed / total)
    ending = "some text" if survey.grader.format == "think" else "one <answer> block"
    section.caption = (
        f"{failed:,} of {total:,} responses are not one <think> block, then {ending}. "
        "Each counts under its first fault."
    )
    causes = {cause: n for cause, n in survey.formats.most_common() if cause != "well formed"}
    section.chart = Chart("bars", (causes or survey.formats, "responses"))
    if failed / total > _MAX_MALFORMED:
        cause = next(iter(causes))
        section.warnings.append(
            f"{percent(failed / total)} of responses break the format, most often: {cause}"
        )
    return section
