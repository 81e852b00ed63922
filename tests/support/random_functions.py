"""Seeded random Python functions of one integer, as text, with branches, loops and jumps."""

import random

NAMES = "abc"


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.loops = 0

    def number(self):
        pick = self.random.choice
        a, b, small = pick(NAMES), pick(NAMES), self.random.randint(1, 7)
        forms = (
            f"{small}",
            f"({a} + {b}) % 23 - 9",
            f"({a} * {small} - {b}) % 17",
            f"{a} // {small}",
            f"{a} % -{small}",
            f"min({a}, {b}) ^ {small}",
            f"({a} if {b} & 1 else -{small})",
            f"({a} and {b} or {small})",
            f"({a} > {b}) + ({a} == {small})",
        )
        return pick(forms)

    def test(self):
        a, b = self.random.choices(NAMES, k=2)
        forms = (f"{a} % 3", f"{a} < {b}", f"0 < {a} <= 5", f"not {a} & 2 or {b} in (1, 4)")
        return self.random.choice((*forms, f"{a} and 9 // {a} > 1"))

    def block(self, depth, in_loop):
        lines = []
        for _ in range(self.random.randint(1, 3)):
            lines += self.statement(depth, in_loop)
        if self.random.random() < 0.3:
            jumps = [f"return {self.number()}", *["break", "continue"] * 2 * in_loop]
            lines.append(self.random.choice(jumps))
        return [f"    {line}" for line in lines]

    def statement(self, depth, in_loop):
        a, b = self.random.sample(NAMES, 2)
        kind = self.random.randrange(8 if depth else 2)
        if kind < 2:
            return [[f"{a} = {self.number()}", f"{a}, {b} = {b}, {self.number()}"][kind]]
        if kind < 5:
            lines = [f"if {self.test()}:", *self.block(depth - 1, in_loop)]
            return lines + (["else:", *self.block(depth - 1, in_loop)] if kind == 2 else [])
        body = self.block(depth - 1, in_loop=True)
        if kind < 7:
            sources = (f"range({b} % 4)", f"range({b} % 5, -2, -2)", f"(2, {b})", "range(1, 6, 2)")
            return [f"for {a} in {self.random.choice(sources)}:", *body]
        self.loops += 1
        fuel = f"fuel{self.loops}"
        return [f"{fuel} = 3", f"while {fuel} and ({self.test()}):", f"    {fuel} -= 1", *body]

    def function(self):
        body = [line for _ in range(3) for line in self.statement(3, in_loop=False)]
        lines = ["a, b, c = int(x), 2, int(x) // 5", *body, "return a + 100 * b + 10000 * c"]
        return "def function(x):\n" + "".join(f"    {line}\n" for line in lines)
