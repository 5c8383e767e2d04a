"""What a survey says about a run: one section for each question, with its figures and warnings."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

import rlhf_kernels as rk
from rlhf_kernels._report import charts
from rlhf_kernels._report.survey import CLIP, RATIO_EDGES, Survey
from rlhf_kernels._rollouts.scores import NO_GROUP

# Rules of thumb; docs/commands.md lists them.
_MAX_SILENT_GROUPS = 0.5
_MAX_OUTSIDE_BAND = 0.2
_MAX_MALFORMED = 0.1
_MAX_UNANSWERED = 0.5
_MAX_PENALTY_SHARE = 0.5

_LOG_PROBS = "log_probs_policy and log_probs_reference"
_REWARD = "reward, or response and ground_truth"
_NEEDS = {"reward": _REWARD, "kl": _LOG_PROBS}


@dataclass
class Section:
    title: str
    # The headline figures, by label.
    facts: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    caption: str = ""
    draw: Callable[[Any], None] | None = None
    # What the files or the flags lack for the section, or for a part of it.
    needs: str = ""


def sections(survey: Survey, settings: Mapping[str, float]) -> list[Section]:
    step, reward, kl, group = map(survey.column, ("step", "reward", "kl", "group"))
    return [
        _reward(step, reward, survey.was_graded),
        _kl(step, kl, settings.get("kl_target")),
        _reward_against_kl(reward, kl),
        _penalty(step, reward, kl, settings),
        _groups(step, survey.groups.counted(reward), group),
        _ratios(survey),
        _formats(survey),
    ]


def _percent(share: float) -> str:
    """Never rounded to none or all when it is not."""
    text = f"{share:.0%}"
    return {"0%": "under 1%", "100%": "over 99%"}.get(text, text) if 0 < share < 1 else text


def _has_steps(step: NDArray[Any]) -> bool:
    return len(np.unique(step[~np.isnan(step)])) > 1


def _over_time(name: str, label: str, step: Any, values: Any, target: float | None) -> Section:
    known = ~np.isnan(values)
    step, values = step[known], values[known]
    section = Section(name, {f"Mean {label}": f"{values.mean():.4g}"})
    if _has_steps(step):
        section.title += " by step"
        section.caption = "Each step's mean, and a band from the 10th to the 90th percentile."
        section.draw = lambda axes: charts.by_step(axes, step, values, label, target)
    else:
        section.caption = "With a step column of two values or more, this is drawn by step."
        section.draw = lambda axes: charts.histogram(axes, values, label, target)
    return section


def _reward(step: Any, reward: Any, was_graded: bool) -> Section:
    missing = np.isnan(reward)
    if missing.all():
        return Section("Reward", needs=_REWARD)
    section = _over_time("Reward", "reward", step, reward, None)
    if was_graded:
        section.caption += " Without a reward column, a correct answer counts 1 and any other 0."
    if missing.any():
        section.warnings.append(f"{missing.sum():,} of {len(reward):,} responses have no reward")
    return section


def _last_batch(step: Any, kl: Any) -> tuple[float, str]:
    """The mean KL that a controller would see next, and words for where it is from."""
    known = ~np.isnan(kl)
    step, kl = step[known], kl[known]
    if not _has_steps(step):
        return float(kl.mean()), ""
    return float(kl[step == np.nanmax(step)].mean()), " in the last step"


def _kl(step: Any, kl: Any, target: float | None) -> Section:
    if np.isnan(kl).all():
        return Section("KL", needs=_LOG_PROBS)
    section = _over_time("KL", "KL", step, kl, target)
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
    section.draw = lambda axes: charts.scatter(axes, kl, reward)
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
    section.draw = lambda axes: (
        charts.lines_by_step(axes, step[both], sizes, "mean")
        if _has_steps(step[both])
        else charts.bars(axes, {label: size.mean() for label, size in sizes.items()}, "mean")
    )
    earned, paid = (size.mean() for size in sizes.values())
    if earned > 0:
        section.facts["Penalty / reward"] = _percent(paid / earned)
        if paid / earned > _MAX_PENALTY_SHARE:
            section.warnings.append(f"The KL penalty is {_percent(paid / earned)} of the reward")
    if "kl_target" not in settings:
        section.needs = "--kl-target, for the next beta"
        return section
    options = {"factor": settings["beta_update_factor"]} if "beta_update_factor" in settings else {}
    controller = rk.ThresholdController(beta, settings["kl_target"], min_beta=0.0, **options)
    mean, when = _last_batch(step, kl)
    section.facts["Next beta"] = f"{controller.update(mean):.4g}"
    section.caption += f" The next beta follows from the mean KL{when}."
    return section


def _groups(step: Any, reward: Any, group: Any) -> Section:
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
    group_step = np.empty(len(real))
    group_step[stats.group] = step[usable]
    section.facts[section.title] = _percent(silent.mean())
    section.caption = (
        f"{silent.sum():,} of {len(silent):,} groups have equal rewards, so their advantages are 0."
    )
    if not real.all():
        section.caption += f" {(~real).sum():,} groups of one response are not counted."
    counts = {"rewards differ": (~silent).sum(), "all equal": silent.sum()}
    section.draw = lambda axes: (
        charts.lines_by_step(axes, group_step[real], {"all equal": 100 * silent}, "% of groups")
        if _has_steps(group_step[real])
        else charts.bars(axes, counts, "groups")
    )
    if silent.mean() > _MAX_SILENT_GROUPS:
        section.warnings.append(f"{_percent(silent.mean())} of groups have equal rewards")
    return section


def _ratios(survey: Survey) -> Section:
    section, tokens = Section("Ratios against the clip band"), survey.ratio_counts.sum()
    if not tokens:
        section.needs = "log_probs_policy and log_probs_updated"
        return section
    share, band = survey.ratios_outside / tokens, (1 - CLIP.low, 1 + CLIP.high)
    section.facts["Tokens outside the clip band"] = _percent(share)
    section.caption = (
        f"{survey.ratios_outside:,} of {tokens:,} tokens moved outside {band[0]:g} to {band[1]:g} "
        "in the update. The end bars hold everything beyond them."
    )
    section.draw = lambda axes: charts.ratios(axes, survey.ratio_counts, RATIO_EDGES, band)
    if share > _MAX_OUTSIDE_BAND:
        section.warnings.append(f"{_percent(share)} of tokens have a ratio outside the clip band")
    return section


def _formats(survey: Survey) -> Section:
    section, statuses = Section("Format failures"), survey.statuses
    if judged := statuses.total() - statuses["bad_reference"]:
        unanswered = statuses["no_answer"] / judged
        # A run with rewards of its own may write its answers in a way that `grade` does not read.
        if unanswered <= _MAX_UNANSWERED or survey.was_graded or survey.uses_tags:
            section.facts["Correct"] = _percent(statuses["correct"] / judged)
        if unanswered > _MAX_UNANSWERED and survey.was_graded:
            if survey.grader.extract == "line":
                lacking = r"no <answer> block, \boxed{} or answer line to grade"
            else:
                lacking = (
                    r"no <answer> block or \boxed{} to grade; "
                    "--extract line also reads a line like '#### 18'"
                )
            section.warnings.append(f"{_percent(unanswered)} of responses have {lacking}")
        if statuses["bad_reference"]:
            section.warnings.append(f"{statuses['bad_reference']:,} responses have no ground truth")
    # A task that never asks for the tags has not failed by leaving them out.
    if not survey.uses_tags:
        section.needs = "a response column with <think> or <answer> tags"
        return section
    total = survey.formats.total()
    failed = total - survey.formats["well formed"]
    section.facts["Format failures"] = _percent(failed / total)
    ending = "some text" if survey.grader.format == "think" else "one <answer> block"
    section.caption = (
        f"{failed:,} of {total:,} responses are not one <think> block, then {ending}. "
        "Each counts under its first fault."
    )
    causes = {cause: n for cause, n in survey.formats.most_common() if cause != "well formed"}
    section.draw = lambda axes: charts.bars(axes, causes or survey.formats, "responses")
    if failed / total > _MAX_MALFORMED:
        cause = next(iter(causes))
        section.warnings.append(
            f"{_percent(failed / total)} of responses break the format, most often: {cause}"
        )
    return section
