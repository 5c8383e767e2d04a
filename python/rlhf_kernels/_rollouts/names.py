"""Which of a file's keys holds each of our columns."""

from __future__ import annotations

import re
import reprlib
import warnings
from collections.abc import Collection, Mapping, Sequence

PER_TOKEN = ("log_probs_policy", "log_probs_reference", "log_probs_updated", "values", "mask")
COLUMNS = ("step", "prompt_id", "prompt", "response", "ground_truth", "reward", *PER_TOKEN)
# verl's <prompt>_<session>_<output>, which the commands use and `read_rollouts` does not return.
UID = "uid"
# The file's keys for each of COLUMNS, and for UID. Only a reward has several: it is their sum.
Plan = dict[str, tuple[str, ...]]

_VERL_SIGNATURE = {"input", "output", "score"}
_VERL = {
    "prompt": "input",
    "response": "output",
    "ground_truth": "gts",
    "reward": "score",
    "prompt_id": "uid",
}
_TRL_SIGNATURE = {"prompt", "completion", "advantage"}


def plain(key: str) -> str:
    """A key without case or separators, so that logProbsPolicy is log_probs_policy."""
    return re.sub(r"[\s_.-]", "", key).casefold()


_UNUSED_IF_NULL = {plain(name) for name in ("step", *PER_TOKEN)}


class Resolver:
    """Finds the `wanted` columns among a file's keys; the `needed` ones must be there."""

    def __init__(
        self, renames: Mapping[str, str] | None, wanted: Collection[str], needed: Collection[str]
    ) -> None:
        renames = {} if renames is None else renames
        if not isinstance(renames, Mapping):
            raise TypeError(f"columns must be a mapping, got {type(renames).__name__}")
        for name, key in renames.items():
            if name not in COLUMNS:
                raise ValueError(f"a column must be one of {', '.join(COLUMNS)}, got {name!r}")
            if not isinstance(key, str):
                raise TypeError(f"columns[{name!r}] must be a string, got {type(key).__name__}")
        self.renames, self._wanted, self._needed = renames, wanted, needed

    def plan(self, keys: Sequence[str], numeric: Collection[str]) -> Plan:
        """Match `keys`, of which the `numeric` ones hold one number a response."""
        present = {plain(key) for key in keys}
        aliases = _VERL if present >= _VERL_SIGNATURE else {}
        is_trl = present >= _TRL_SIGNATURE
        if is_trl:
            aliases = {"response": "completion"}

        found = {name: _renamed(name, key, keys) for name, key in self.renames.items()}
        for name in COLUMNS:
            if name in self._wanted and name not in found:
                found[name] = _find(name, keys) or _find(aliases.get(name, name), keys)
        if is_trl and found.get("reward") == ():
            found["reward"] = _trl_rewards([key for key in keys if key in numeric])

        chosen = {name: found[name] for name in COLUMNS if name in self._wanted and found[name]}
        for name in self._needed:
            if name not in chosen:
                raise ValueError(f"no {name} column {_among(keys)}; {_advice(name)}")
        if chosen.keys() <= {"step"}:
            raise ValueError(f"no rollout column {_among(keys)}; {_advice('reward')}")
        if aliases is _VERL and [plain(key) for key in chosen.get("prompt_id", ())] == ["uid"]:
            chosen[UID] = chosen["prompt_id"]
        return chosen

    def may_be_unused(self, key: str) -> bool:
        """Whether a null under this key means that the column is absent, as tables write it."""
        asked_for = map(plain, (*self._needed, *self.renames.values()))
        return plain(key) in _UNUSED_IF_NULL and plain(key) not in asked_for


def _find(key: str, keys: Sequence[str]) -> tuple[str, ...]:
    matches = tuple(other for other in keys if plain(other) == plain(key))
    if len(matches) > 1:
        raise ValueError(f"both {matches[0]!r} and {matches[1]!r} could be {key}; pick one by name")
    return matches


def _renamed(name: str, key: str, keys: Sequence[str]) -> tuple[str, ...]:
    parts = key.split("+") if name == "reward" and key not in keys else [key]
    found: tuple[str, ...] = ()
    for part in parts:
        match = (part,) if keys.count(part) == 1 else _find(part, keys)
        if not match:
            raise ValueError(f"no key {part!r}, given for {name}, {_among(keys)}")
        found += match
    return found


def _trl_rewards(numeric: Sequence[str]) -> tuple[str, ...]:
    others = {"advantage", *map(plain, COLUMNS)}
    rewards = tuple(key for key in numeric if plain(key) not in others)
    if len(rewards) > 1:
        warnings.warn(
            f"TRL's dumps do not say which columns are rewards, or their weights: the reward is "
            f"taken as the sum {'+'.join(rewards)!r}; choose with --column reward=A+B",
            stacklevel=1,
        )
    return rewards


def _among(keys: Sequence[str]) -> str:
    shown = ", ".join(map(reprlib.repr, keys[:12])) + ", ..." * (len(keys) > 12)
    return f"among the keys {shown}" if keys else "in an empty object"


def _advice(name: str) -> str:
    return f"name it with --column {name}=KEY (in Python, columns=)"
