"""What the text of a case refers to, when it runs on warpfold."""

import numpy as np

import warpfold as wf
from fuzz.arrays import array
from fuzz.reducers import REDUCERS
from fuzz.settings import setting
from fuzz.steps import written

NAMES = {"np": np, "wf": wf, "array": array, "setting": setting, "written": written}
NAMES |= {name: wf.Reducer(**arguments) for name, arguments in REDUCERS.items()}
globals().update(NAMES)
