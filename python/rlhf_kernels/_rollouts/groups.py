"""Which responses form a group, by the rule in docs/rollouts.md."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels._rollouts.chunk import Chunk, RolloutError
from rlhf_kernels._rollouts.columns import Resolver, plain

GROUPING = ("step", "prompt_id", "prompt", "ground_truth", "data_source")
NO_GROUP = -1

Codes = NDArray[np.int64]

# Such a label or data set may as well differ for each response to a prompt.
_ROW_IDS, _SETS = ("id", "uid"), ("source", "env", "task")
# verl's <prompt>_<session>_<output>, and that of the rows with which it fills up a batch.
_VERL_UID = re.compile(r"([0-9a-f-]{36}|pad[0-9a-f]{32})(_\d{1,9}){2}", re.ASCII)
VERL_PADDING = re.compile(f"(?=pad){_VERL_UID.pattern}")


class _Kind(NamedTuple):
    """What bears on a response's group. Texts are kept as hashes."""

    step: Hashable
    data_set: str | None
    label: str | None
    row: str | None
    prompt: Hashable
    reference: Hashable


class Groups:
    """The groups of the files that `of_file` has seen."""

    def __init__(self, resolver: Resolver) -> None:
        self._naming, self._named = resolver.naming, resolver.renames
        self.labels: list[str | None] = []  # by response; the arrays are by file
        self._numbers, self._stand_ins = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
        self._group_count = 0
        # The key that the last file's groups are by, and the place of a response without a group.
        self.basis = self.first_alone = ""

    @property
    def numbers(self) -> Codes:
        """Each response's group, or NO_GROUP."""
        return np.concatenate(self._numbers)

    @property
    def stand_ins(self) -> Codes:
        """The response that stands for each: itself, or in verl its session's last output."""
        return np.concatenate(self._stand_ins)

    def counted(self, values: Any) -> Any:
        """With NaN for each response that another stands for."""
        return np.where(self.stand_ins == np.arange(len(self.labels)), values, np.nan)

    def or_alone(self) -> Codes:
        """With a number of its own for each response that has no group."""
        numbers = self.numbers
        return np.where(numbers == NO_GROUP, -1 - np.arange(len(numbers)), numbers)

    def of_file(self, chunks: Iterable[Chunk], name: str) -> Iterator[Chunk]:
        """Passes the chunks on, then settles their groups."""
        seen: dict[_Kind, int] = {}
        places: list[str] = []
        rows: list[int] = []
        for chunk in chunks:
            steps = zip(np.asarray(chunk.get("step")).tolist(), chunk.get("by"), strict=True)
            labels = map(chunk.get, ("data_source", "prompt_id", "row"))
            cells = map(chunk.get, ("prompt", "ground_truth"))
            texts = ([t and hash(t.strip()) for t in column] for column in cells)
            for at, kind in enumerate(map(_Kind, steps, *labels, *texts)):
                rows.append(seen.setdefault(kind, len(seen)))
                if len(places) < len(seen):
                    places.append(chunk.place(at).removeprefix(f"{name}: "))
            yield chunk
        if rows:
            self._settle(list(seen), rows, chunk.keys, name, places)

    def _settle(
        self, kinds: list[_Kind], rows: list[int], keys: dict[str, str], name: str, at: list[str]
    ) -> None:
        is_sure = is_named = "prompt_id" in self._named
        key, stand_ins, sizes = keys.get("prompt_id", ""), np.arange(len(rows)), None
        sets = "" if is_named or "data_source" in self._named else keys.get("data_source", "")
        if plain(key) in _ROW_IDS and not is_sure:
            if is_sure := all(_VERL_UID.fullmatch(kind.label or "") for kind in kinds):
                stand_ins = _last_outputs([kinds[row] for row in rows])
                kinds = [k._replace(label=str(k.label).rsplit("_", 2)[0]) for k in kinds]
            else:
                sizes = Counter(kinds[row][:3] for row in rows if kinds[row].label)
                key = "" if "row" in keys or sizes.total() == len(sizes) else key
        self.basis = key or keys.get("row") or keys.get("prompt", "")
        self._stand_ins.append(len(self.labels) + stand_ins)
        self.labels += [kinds[row].label for row in rows]

        # A missing reference is that of the prompt's other responses.
        usual = {(k[:2], k.prompt): k.reference for k in kinds[::-1] if k.prompt and k.reference}

        def asked(k: _Kind) -> Hashable:
            return k[:2], k.prompt, k.reference or usual.get((k[:2], k.prompt))

        def checks(k: _Kind) -> Iterator[tuple[str, str, Hashable, Any]]:
            """A column, a cause, what several kinds share, and the cell that must then agree."""
            if k.prompt and plain(sets) in _SETS:
                shared = k.step, key and k.label, k.row, k.prompt, k.reference
                yield "data_source", "different {}s but the same prompt", shared, k.data_set
            if key and not is_sure and k.label is not None:
                yield "prompt_id", "the same {} but different prompts", k[:3], k.prompt
                yield "prompt_id", "the same {} but different references", k[:3], k.reference
                if sizes and (k.prompt or sizes[k[:3]] == 1):
                    yield "prompt_id", "different {}s but not different prompts", asked(k), k.label

        firsts: dict[Hashable, tuple[int, Any]] = {}
        for index, kind in enumerate(kinds):
            for column, cause, shared, cell in (x for x in checks(kind) if x[3]):
                first, known = firsts.setdefault((cause, shared), (index, cell))
                if cell != known:
                    raise RolloutError(
                        f"{name}: {at[first]} and {at[index]} have {cause.format(keys[column])}; "
                        f"group by that with {self._naming(column, keys[column])}, "
                        f"or ignore it with {self._naming(column, '')}"
                    )
        numbers: dict[Hashable, int] = {}
        found = np.full(len(kinds), NO_GROUP)
        for index, kind in enumerate(kinds):
            if key and kind.label is not None:
                basis: Hashable = kind.step, is_named or kind.data_set, kind.label
            elif kind.row or kind.prompt:
                basis = asked(kind), kind.row, None
            else:
                self.first_alone = self.first_alone or f"{name}: {at[index]}"
                continue
            found[index] = self._group_count + numbers.setdefault(basis, len(numbers))
        self._numbers.append(found[rows])
        self._group_count += len(numbers)


def _last_outputs(kinds: list[_Kind]) -> Codes:
    """For each of verl's rows, its session's last output."""
    uids = ((k.step, str(k.label).rsplit("_", 1)) for k in kinds)
    outputs = [((step, session), int(output)) for step, (session, output) in uids]
    lasts = {outputs[at][0]: at for at in sorted(range(len(kinds)), key=lambda at: outputs[at][1])}
    # A repeated row stands for itself.
    ends = ((at, lasts[session]) for at, (session, _) in enumerate(outputs))
    return np.array([at if outputs[at] == outputs[last] else last for at, last in ends])
