"""What the text of a case refers to, when it runs on warpfold."""

import numpy as np
from support.ranges import in_ranges

import warpfold as wf
from fuzz.arrays import array, labels
from fuzz.reducers import REDUCERS
from fuzz.settings import setting
from fuzz.steps import written

NAMES = {"np": np, "wf": wf, "array": array, "setting": setting, "written": written}
NAMES |= {"labels": labels, "in_ranges": in_ranges}
NAMES |= {name: wf.Reducer(**arguments) for name, arguments in REDUCERS.items()}
globals().update(NAMES)
