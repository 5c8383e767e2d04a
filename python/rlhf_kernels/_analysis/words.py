"""Numbers as the commands write them."""

from rlhf_kernels._analysis.trends import Series, Windows


def percent(share: float) -> str:
    """Never rounded to none or all when it is not."""
    text = f"{share:.0%}"
    return {"0%": "under 1%", "100%": "over 99%"}.get(text, text) if 0 < share < 1 else text


def figure(value: float, digits: int = 4) -> str:
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e12 else f"{value:.{digits}g}"


def change(series: Series, windows: Windows, *, is_share: bool = False, unit: str = "") -> str:
    """As in "from 0.44 (steps 1 to 50) to 0.02 (steps 451 to 500)": the means of two windows."""
    ends = []
    for mean, (start, stop) in zip(series.mean(windows), windows, strict=True):
        first, last = series.steps[[start, stop - 1]]
        steps = f"step {first:.0f}" if first == last else f"steps {first:.0f} to {last:.0f}"
        ends.append(f"{f'{100 * mean:.3g}%' if is_share else figure(mean, 3)}{unit} ({steps})")
    return "from {} to {}".format(*ends)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
