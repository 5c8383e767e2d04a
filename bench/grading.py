"""Measure `grade` on one thread: 4 KB responses, the worst answers, and labelled real ones.

A FOLDER holds JSON Lines files whose rows have `response`, `answer` and `label`. Those are graded
beside math-verify. A file whose rows have only `answer` is a list of references, and one with a
`prompt` in place of the `label` holds responses that only repeat their prompt.
"""

import timeit
import tracemalloc
from functools import partial
from pathlib import Path
from time import perf_counter

import rlhf_kernels as rk
from bench import labelled_answers, publishing
from rlhf_kernels._bench import describing
from rlhf_kernels.integrations.verl import compute_score
from tests.support.worst_answers import WORST

RESPONSE_BYTES = 4096
RESPONSES = 5000
REPEATS = 7
REASONING = r"Since $0 < x$, take 5 from both sides, and then $x = \frac{17 - 5}{2}$ is left. "

# Each case is the text before the reasoning, the text after it, and the reference answer. # is the
# response's number, so that no verdict is reused.
CASES = {
    "right, same text": ("<think>", r"</think><answer>\boxed{#}</answer>", "#"),
    "wrong integer": ("<think>", r"</think><answer>\boxed{#}</answer>", "1#"),
    "right decimal": ("<think>", r"</think><answer>\boxed{#.0}</answer>", "#"),
    "fraction and decimal": ("<think>", r"</think><answer>\boxed{\frac{#}{10}}</answer>", "0.#"),
    "a box and no tags": ("", r"So \boxed{#}.", "1#"),
    "a label": ("", "\n\nAnswer: #", "#"),
    "a box, then more words": ("", r"So $\boxed{#}$ eggs are left, as we wanted to show.", "#"),
    "thinking never ends": ("<think>", "", "#"),
}


def responses_per_second(before: str, after: str, answer: str) -> float:
    reasoning = REASONING * (RESPONSE_BYTES // len(REASONING) + 1)
    length = RESPONSE_BYTES - len(before) - len(after)
    numbers = list(map(str, range(RESPONSES)))
    responses = [before + reasoning[:length] + after.replace("#", n) for n in numbers]
    answers = [answer.replace("#", n) for n in numbers]
    seconds = timeit.repeat(lambda: rk.grade(responses, answers), number=1, repeat=REPEATS)
    return RESPONSES / min(seconds)


def cost(response: str, reference: str) -> tuple[float, float]:
    """The milliseconds of the first call, and the megabytes that a second one allocates."""
    # verl's function also looks for the last turn.
    call = partial(compute_score, "math", response, reference)
    start = perf_counter()
    call()
    seconds = perf_counter() - start
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return 1e3 * seconds, peak / 1e6


def main() -> None:
    parser = publishing.parser(__doc__)
    parser.add_argument("folders", nargs="*", type=Path, metavar="FOLDER")
    parser.add_argument("--disagreements", action="store_true", help="list each one")
    arguments = parser.parse_args()
    files = []
    for folder in arguments.folders:
        files += sorted(folder.glob("*.jsonl")) or parser.error(f"{folder} holds no .jsonl file")

    compute_score("math", "", "1")  # the first call loads the grader
    costs = sorted([(*cost(*case), name) for name, case in WORST.items()], reverse=True)
    worst = [costs[0], max(costs, key=lambda one: one[1])]
    tables = {
        "slowest_and_largest_hostile_answers": [
            {"case": name, "of": len(costs), "milliseconds": ms, "megabytes": megabytes}
            for ms, megabytes, name in worst
        ],
        "responses_of_4_kb": [
            {"case": name, "per_second": responses_per_second(*case)}
            for name, case in CASES.items()
        ],
        **labelled_answers.tables(files, arguments.disagreements),
    }
    publishing.show("grading", describing.machine(), tables, publish=arguments.publish)


if __name__ == "__main__":
    main()
