"""Every statistic in `statistics.builtin`, by name."""

from __future__ import annotations

import importlib
import pkgutil

from warpfold.statistics import builtin
from warpfold.statistics.record import Statistic

STATISTICS = {
    value.name: value
    for module in pkgutil.iter_modules(builtin.__path__, f"{builtin.__name__}.")
    for value in vars(importlib.import_module(module.name)).values()
    if isinstance(value, Statistic)
}
#: Those that `wf.reduce` takes.
NAMES = sorted(name for name, statistic in STATISTICS.items() if statistic.is_public)
