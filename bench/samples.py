"""What one run of the kernels' benchmark measured."""

from dataclasses import dataclass, field

from rlhf_kernels._bench import timing


@dataclass
class Results:
    # (row, threads) -> contender -> its times
    samples: dict[tuple[str, int], dict[str, timing.Samples]] = field(default_factory=dict)
    # row -> contender -> its seconds after idling, on all threads
    idle: dict[str, dict[str, float]] = field(default_factory=dict)
    import_ratio: float | None = None  # with the main functions loaded, over NumPy's
    busy: dict[int, list[float]] = field(default_factory=dict)  # by the count of other processes
    interrupt: float | None = None

    @property
    def thread_counts(self) -> list[int]:
        return sorted({threads for _, threads in self.samples}, reverse=True)

    def seconds(self, key: str, threads: int, contender: str = "ours") -> float:
        return timing.median(self.samples[key, threads][contender])

    def ratio(self, key: str, threads: int, peer: str) -> timing.Ratio:
        ours, theirs = (self.samples[key, threads][name] for name in ("ours", peer))
        return timing.ratio(ours, theirs) if peer == "bfloat16" else timing.ratio(theirs, ours)
