"""Invented responses in the forms that the trainers' stock maths prompts ask for.

Each is a response, its reference as the recipe's data stores it, and whether it is right.
"""

_STEPS = "She buys 3 boxes of 6, so 3 * 6 = 18 eggs.\n"

# Asked to put the answer after ####.
GSM8K = [
    (f"{_STEPS}#### 18", "18", True),
    (f"{_STEPS}So she has 18. #### 18\n", "18", True),
    (f"{_STEPS}**#### 1,800**", "1800", True),
    ("#### Step 1\nIt falls by 7.\n#### -7", "-7", True),
    (f"{_STEPS}#### 17\nSorry, that should be:\n#### 18", "18", True),
    (f"{_STEPS}#### 18\nSorry, that should be:\n#### 17", "18", False),
    (f"{_STEPS}#### 3 * 6", "18", False),
    (_STEPS, "18", False),
]
# Asked to end with a line "Answer: ...".
DAPO = [
    ("So it is 34.\n\nAnswer: 34", "34", True),
    ("Halving gives 34.\nAnswer: $34$", "34", True),
    ("Halving gives 34.\nAnswer: \\boxed{34}", "34", True),
    ("First \\boxed{17}. Doubling,\nAnswer: 34", "34", True),
    ("Maybe \\boxed{34}. No.\nAnswer: 35", "34", False),
    ("Answer: 17 \\times 2", "34", False),
    ("I get 34, but", "34", False),
]
# Asked for a box.
MATH = [
    (r"Hence $\boxed{\frac{1}{2}}$.", r"\frac{1}{2}", True),
    (r"Hence $\boxed{\dfrac{1}{2}}$.", r"\frac{1}{2}", True),
    (r"The angle is \[\boxed{48^\circ}\]", r"48^\circ", True),
    (r"The point is \(\boxed{(3, -1)}\).", "(3,-1)", True),
    (r"First $\boxed{5}$, and adding 2 gives $\boxed{7}$.", "7", True),
    (r"First $\boxed{5}$, and adding 2 gives $\boxed{7}$.", "5", False),
    (r"Hence $\boxed{\frac{1}{3}}$.", r"\frac{1}{2}", False),
    ("I cannot solve this.", "7", False),
]
# Asked for a box by a template that opens the thinking.
THINKING = [
    (r"Try \boxed{5}, no.</think>So $\boxed{7}$.", "7", True),
    (r"Try \boxed{5}, no.</think>So $\boxed{7}$.", "5", False),
    (r"It may be \boxed{7}.</think>I cannot solve this.", "7", False),
    (r"It may be \boxed{7}, and then", "7", False),
]
