"""`query` and `eval` look up variables in their caller's frame, which under `fuse` is ours."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from warpfold.fusing.rewriting import users_frames
from warpfold.fusing.standins import Keywords


def with_variables(args: Sequence[Any], keywords: Keywords) -> Keywords:
    """The call's keywords, and the variables of the user's that its expression may name."""
    frame = next(users_frames(), None)
    texts = [x for x in (*args, keywords.get("expr")) if type(x) is str]
    if not (frame and texts):
        return keywords
    words = set(re.findall(r"\w+", texts[0]))
    scopes = {"local_dict": frame.f_locals, "global_dict": frame.f_globals}
    found = {key: {x: scope[x] for x in words if x in scope} for key, scope in scopes.items()}
    return {**keywords, **{key: x for key, x in found.items() if keywords.get(key) is None}}
