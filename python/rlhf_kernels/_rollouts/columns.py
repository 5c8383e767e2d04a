"""Which of a file's keys holds each of our columns, and the table of their other names."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from rlhf_kernels._rollouts.chunk import Naming

PER_TOKEN = ("log_probs_policy", "log_probs_reference", "log_probs_updated", "values")
COLUMNS = ("step", "prompt_id", "prompt", "response", "ground_truth", "reward", *PER_TOKEN, "mask")
# The keys that lead to each column. The terms of one that is joined from several are "name+term".
Plan = dict[str, tuple[str, ...]]

# The other names of each column, by the keys that a row must have for them to hold, where `[]` is
# a row of lists. The first that the row has is taken. `a+b` joins keys; `*` is all other numbers.
NAMES = {
    "input output score": "prompt=input response=output ground_truth=gts reward=score",  # verl
    "responses_create_params response": """
        prompt_id=_ng_task_index prompt=responses_create_params.input response=response.output
        ground_truth=expected_answer length=response.usage.output_tokens""",  # NeMo Gym
    "code pred": "prompt_id=idx response=code ground_truth=gt correct=score",  # Qwen2.5-Math, ToRA
    "tokens masks scores": "response=messages",  # Atropos
    "task traces": """
        prompt_id=task.data.idx prompt=task.data.prompt response=traces.0.nodes.-1.message
        ground_truth=task.data.answer reward=traces.0.rewards length=num_output_tokens
        data_source=env.id|task.type""",  # verifiers from 0.4
    **{f"completion {key}": "ground_truth=answer" for key in ("example_id", "id", "task")},
    "prompt completion advantage": "ground_truth=solution reward=*",  # TRL
    "[]": """prompt=prompts|questions|problems response=responses|completions
        ground_truth=ground_truths|answer reward=score|rewards|scores""",
    "": """step=global_step|epoch prompt_id=example_id|problem_id|question_id|group_id|uid|id
        prompt=question|problem response=completion data_source=dataset|source|env|task
        mask=loss_mask+action_mask+response_mask+completion_mask
        correct=acc|is_correct|accuracy_reward|correct_answer_reward_func
        length=response_length|completion_length""",
}


@functools.lru_cache(4096)
def plain(key: str) -> str:
    """A key without case or separators, so that logProbsPolicy is log_probs_policy."""
    return re.sub(r"[\s_.-]", "", key).casefold()


# The first two are pandas' index.
_NOT_REWARDS = {"", "unnamed:0", "completion", "advantage", *map(plain, COLUMNS)}
_NOT_REWARDS |= {"solution", "answer", "goldparsed", "answerparsed", "id", "exampleid", "epoch"}


def name_of(term: str) -> str:
    return term.partition("+")[0]


def check_renames(renames: Mapping[str, str], names: Collection[str]) -> None:
    for name in (name for name in renames if name not in names):
        raise ValueError(f"a column must be one of {', '.join(names)}, got {name!r}")


class Resolver(NamedTuple):
    """Finds the `wanted` columns in a row. `renames` has the keys that the user named."""

    renames: Mapping[str, str]
    wanted: Collection[str]
    naming: Naming = lambda column, key: f"columns={ {column: key} }"
    names: Mapping[str, str] = NAMES

    def plan(self, row: Mapping[str, Any], of_lists: bool) -> Plan:
        present = {plain(part) for key in row for part in (key, key.partition(".")[0])}
        present |= {"[]"} if of_lists else set()
        fitting = [x for keys, x in self.names.items() if present >= {*map(plain, keys.split())}]
        guesses = [entry.split("=") for entry in " ".join(fitting).split()]
        plan: Plan = {}
        for name in self.wanted:
            keys = [name, *(key for n, keys in guesses if n == name for key in keys.split("|"))]
            # Our own name wins, unless the dump's entry says that the column lies inside it.
            keys.sort(key=lambda key: not key.startswith(f"{name}."))
            keys = [self.renames[name]] if name in self.renames else keys
            plan |= next(filter(None, (self._find(name, key, row) for key in keys if key)), {})
        return plan

    def roles(self, header: list[str]) -> dict[str, str]:
        """What each column of a table may be read as; empty if something inside it is."""
        row = dict.fromkeys(header)
        paths = [*self.plan(row, True).items(), *self.plan(row, False).items()]
        for key in (key for _, (key, *_) in paths if header.count(key) > 1):
            raise ValueError(f"the column {key!r} appears twice")
        return {key: "" if inside else name_of(term) for term, (key, *inside) in paths}

    def _find(self, name: str, key: str, row: Mapping[str, Any]) -> Plan:
        if key == "*":
            is_table = all(isinstance(cell, list) and cell for cell in row.values())
            firsts = {k: cell[0] if is_table else cell for k, cell in row.items()}
            numbers = [k for k, cell in firsts.items() if isinstance(cell, int | float | None)]
            return {f"{name}+{plain(k)}": (k,) for k in numbers if plain(k) not in _NOT_REWARDS}
        if "+" in key and key not in row and name in ("reward", "prompt_id", "mask"):
            paths = [p for part in key.split("+") for p in self._find(name, part, row).values()]
            is_whole = len(paths) > key.count("+") or name not in self.renames
            return {f"{name}+{plain(''.join(path))}": path for path in paths if is_whole}
        for start, *inside in ([key], key.replace("[]", "").split(".")):
            is_exact = name in self.renames and start in row
            matches = [start] if is_exact else [k for k in row if plain(k) == plain(start)]
            if len(matches) > 1:
                cause = f"both {matches[0]!r} and {matches[1]!r} could be {name}"
                raise ValueError(f"{cause}; pick one with {self.naming(name, 'KEY')}")
            if matches:
                return {name: (matches[0], *inside)}
        return {}
