"""A random value in two spellings is equal, and the smallest change to it is not.

The trees and their printers are this file's own, and SymPy says whether a change is one.
"""

from fractions import Fraction

import sympy
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import rlhf_kernels as rk

# Each operator in SymPy, then in LaTeX, in plain text and in Unicode.
OPERATORS = {
    "add": (lambda a, b: a + b, r"\left({0} + {1}\right)", "({1}+{0})", "({0} − (−{1}))"),
    "times": (lambda a, b: a * b, r"({0} \cdot {1})", "({1}*{0})", "({0} × {1})"),
    "over": (lambda a, b: a / b, r"\dfrac{{{0}}}{{{1}}}", "({0}/{1})", "({0} ÷ {1})"),
    "square": (lambda a: a**2, "({0}^{{2}})", "({0}**2)", "({0}²)"),
    "root": (lambda a: sympy.sqrt(abs(a)), r"\sqrt{{|{0}|}}", "(abs({0})^0.5)", "(√(|{0}|))"),
    "sine": (sympy.sin, r"(\sin({0}))", "(cos({0} - pi/2))", "(sin(π − {0}))"),
}
SYMBOLS = {"pi": (sympy.pi, r"\pi ", "pi", "π"), "x": (sympy.Symbol("x"), "x", "x", "x")}
SYMBOLS["theta"] = (sympy.Symbol("theta"), r"\theta ", "θ", "θ")
POINT = {SYMBOLS["x"][0]: sympy.Rational(7, 5), SYMBOLS["theta"][0]: sympy.Rational(-11, 13)}

numbers = st.builds(Fraction, st.integers(1, 2000), st.sampled_from([1, 1, 2, 4, 5, 10]))
trees = st.recursive(
    numbers | st.sampled_from(list(SYMBOLS)),
    lambda inner: (
        st.tuples(st.sampled_from(["add", "times", "over"]), inner, inner)
        | st.tuples(st.sampled_from(["square", "root", "sine"]), inner)
    ),
    max_leaves=4,
)
styles = st.integers(1, 3)
many = settings(max_examples=250)


def printed(tree, style):
    if isinstance(tree, Fraction):
        whole, rest = divmod(tree, 1)
        mixed = rf"({whole}\frac{{{rest.numerator}}}{{{rest.denominator}}})" if rest else str(whole)
        return [sympy.Rational(tree), mixed, f"({tree})", str(float(tree))][style]
    if isinstance(tree, str):
        return SYMBOLS[tree][style]
    form, operands = OPERATORS[tree[0]][style], [printed(one, style) for one in tree[1:]]
    return form.format(*operands) if style else form(*operands)


def value(tree):
    return printed(tree, 0).evalf(60, subs=POINT)


def depth(tree):
    return 1 + max(map(depth, tree[1:])) if isinstance(tree, tuple) else 0


def is_ordinary(tree):
    return depth(tree) < 5 and value(tree).is_finite and 1e-12 < abs(value(tree)) < 1e12


def nudged(tree, step):
    """The tree with its first leaf larger by `step`."""
    return (tree[0], nudged(tree[1], step), *tree[2:]) if isinstance(tree, tuple) else step(tree)


@many
@given(trees, styles, styles)
def test_two_spellings_of_an_expression_are_equal(tree, first, second):
    assume(is_ordinary(tree))
    assert rk.same_answer(f"${printed(tree, first)}$", printed(tree, second)) is True


@many
@given(trees, styles, styles, st.integers(0, 15))
def test_a_nudged_expression_is_not(tree, first, second, places):
    assume(is_ordinary(tree))
    other = nudged(tree, lambda leaf: ("add", leaf, ("over", Fraction(1), Fraction(10**places))))
    assume(abs(value(other) - value(tree)) > 1e-45)
    assert not rk.same_answer(printed(other, first), printed(tree, second))


@many
@given(trees, styles, st.integers(1, 400))
def test_no_difference_is_too_small(tree, style, places):
    text = printed(tree, style)
    assert not rk.same_answer(f"{text} + 10^{{-{places}}}", text)


@many
@given(st.lists(numbers, min_size=3, max_size=8, unique=True), styles, styles, st.randoms())
def test_lists_in_any_order_and_tuples_by_place(values, first, second, random):
    shuffled = random.sample(values, len(values))
    ours, theirs = (
        ", ".join(printed(one, style) for one in entries)
        for entries, style in ((values, first), (shuffled, second))
    )
    assert rk.same_answer(ours, rf"\{{{theirs}\}}") is True
    assert rk.same_answer(f"({ours})", f"({theirs})") is (values == shuffled)
    assert rk.same_answer(ours + "+1", theirs) is False
    assert rk.same_answer(ours.rpartition(",")[0], theirs) is False


intervals = st.lists(
    st.tuples(st.integers(-4, 4), st.integers(1, 4), st.booleans(), st.booleans()),
    min_size=1,
    max_size=3,
)


@many
@given(intervals, intervals, st.booleans())
def test_unions_are_equal_if_they_hold_the_same_numbers(first, second, is_respelled):
    second = first[::-1] if is_respelled else second

    def halves(pieces):
        return {n for x, width, a, b in pieces for n in range(2 * x + 1 - a, 2 * (x + width) + b)}

    union = r" \cup ".join(f"{'(['[a]}{x}, {x + width}{')]'[b]}" for x, width, a, b in first)
    cases = " or ".join(f"{x} {'<≤'[a]} t {'<≤'[b]} {x + width}" for x, width, a, b in second)
    assert rk.same_answer(union, cases) is (halves(first) == halves(second))


lines = st.tuples(st.integers(1, 9), st.integers(1, 9), st.integers(-9, 9))


@many
@given(lines, lines, st.integers(-5, 5).filter(bool))
def test_equations_are_equal_up_to_a_factor(first, second, factor):
    a, b, c = first
    for d, e, f in (first, second):
        moved = f"{factor * e}y = {factor * f} {-factor * d:+}x"
        is_same = a * e == b * d and a * f == c * d
        assert rk.same_answer(moved, f"{a}x + {b}y = {c}") is is_same
