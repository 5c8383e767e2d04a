"""Print how many 4 KB responses `grade` checks per second, on one thread."""

import timeit

import rlhf_kernels as rk

RESPONSE_BYTES = 4096
RESPONSES = 5000
REPEATS = 7
REASONING = r"Since $0 < x$, take 5 from both sides, and then $x = \frac{17 - 5}{2}$ is left. "

# Each case is the text before the reasoning, the text after it, and the reference answer.
CASES = {
    "right, same text": ("<think>", r"</think><answer>\boxed{6}</answer>", "6"),
    "wrong integer": ("<think>", r"</think><answer>\boxed{7}</answer>", "6"),
    "fraction against decimal": ("<think>", r"</think><answer>\boxed{\frac{1}{2}}</answer>", "0.5"),
    "a box and no tags": ("", r"So \boxed{6}.", "6"),
    "thinking never ends": ("<think>", "", "6"),
}


def responses_per_second(before: str, after: str, answer: str) -> float:
    reasoning = REASONING * (RESPONSE_BYTES // len(REASONING) + 1)
    length = RESPONSE_BYTES - len(before) - len(after)
    # Separate strings, as in a real batch, so that they do not all come from the L1 cache.
    responses = [before + f"{i} {reasoning}"[:length] + after for i in range(RESPONSES)]
    answers = [answer] * RESPONSES
    seconds = timeit.repeat(lambda: rk.grade(responses, answers), number=1, repeat=REPEATS)
    return RESPONSES / min(seconds)


def main() -> None:
    print(f"Responses of {RESPONSE_BYTES} bytes graded per second, best of {REPEATS}")
    for name, case in CASES.items():
        print(f"{name:26}{responses_per_second(*case):>10,.0f}")


if __name__ == "__main__":
    main()
