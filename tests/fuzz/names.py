"""What the text of a case refers to, when it runs on warpfold."""

import numpy as np
from support.ranges import in_ranges
from support.tracing import fuse_strictly

import warpfold as wf
from fuzz.arrays import array, labels
from fuzz.calls import accumulated, computed, received
from fuzz.gradients import slopes
from fuzz.reducers import REDUCERS
from fuzz.settings import setting
from fuzz.steps import written

NAMES = {"np": np, "wf": wf, "array": array, "setting": setting, "written": written}
NAMES |= {"labels": labels, "in_ranges": in_ranges, "fuse_strictly": fuse_strictly}
NAMES |= {"accumulated": accumulated, "computed": computed, "received": received, "slopes": slopes}
NAMES |= {name: wf.Reducer(**arguments) for name, arguments in REDUCERS.items()}
globals().update(NAMES)
