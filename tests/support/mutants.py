"""Damages MLIR text at random."""

import random
import re

TOKEN = re.compile(r'"[^"\n]*"|[%@^#!]?[\w.$]+|->|\s+|.')
NUMBERS = ["0", "1", "-1", "3", "65", "0.5", "1e999", "0x7FC1", str(1 << 63), "9" * 200, "?"]
TYPES = [
    *("i1", "i4", "si8", "index", "f16", "f64", "vector<f32>", "vector<2x2xindex>", "memref<f32>"),
    *("memref<*xf32>", "memref<?xvector<2xi8>>", "tensor<2xf32>", "() -> ()", "!gpu.async.token"),
    '!gpu.mma_matrix<16x16xf16, "COp">',
]
ATTRIBUTES = ["unit", "true", '""', "[]", "[[1]]", "{}", "@a", "array<i32>", "dense<1>", "f32"]


def kind_of(token):
    if re.fullmatch(r"[su]?i\d+|b?f\d+|index|!\w+", token):
        return "type"
    if token[0].isalpha():
        return "op" if "." in token else "word"
    return "number" if token[0].isdigit() else token[0]


class Mutator:
    def __init__(self, texts, seed):
        self.texts, self.random = texts, random.Random(seed)
        self.tokens = {"type": TYPES.copy(), "number": NUMBERS.copy()}
        for token in sorted({token for text in texts for token in TOKEN.findall(text)}):
            self.tokens.setdefault(kind_of(token), []).append(token)

    def mutant(self):
        text = self.random.choice(self.texts)
        changes = [self.rearrange, self.substitute, self.substitute, self.retype, self.corrupt]
        for _ in range(self.random.choice([1, 1, 1, 2, 3])):
            text = self.random.choice(changes)(text or " ")
        return text

    def rearrange(self, text):
        """Delete, repeat or swap tokens or lines."""
        pieces = self.random.choice([TOKEN.findall(text), text.splitlines(keepends=True)])
        a, b = (self.random.randrange(len(pieces)) for _ in range(2))
        pieces[a], pieces[b] = self.random.choice(
            [(pieces[a], ""), (pieces[a], pieces[b] * 2), (pieces[b], pieces[a])]
        )
        return "".join(pieces)

    def substitute(self, text):
        """Put another token of its kind, or an attribute's value, in the place of one."""
        tokens = TOKEN.findall(text)
        at = self.random.choice([at for at, x in enumerate(tokens) if x[-1].isalnum()] or [0])
        kind = kind_of(tokens[at])
        local = [token for token in tokens if kind_of(token) == kind]
        choices = self.random.choice([local, local, self.tokens.get(kind, local), ATTRIBUTES])
        tokens[at] = self.random.choice(choices)
        return "".join(tokens)

    def retype(self, text):
        """Change a type everywhere, so that the text still reads and the verifier must judge it."""
        types = re.findall(r"\w+<[^<>]*>|[if]\d+|index", text) or ["f32"]
        return text.replace(self.random.choice(types), self.random.choice(TYPES + types))

    def corrupt(self, text):
        """Cut the text short, or put random bytes in it."""
        at = self.random.randrange(len(text))
        junk = self.random.randbytes(self.random.randint(1, 3)).decode(errors="surrogateescape")
        return self.random.choice([text[:at], text[:at] + junk + text[at + 1 :]])
