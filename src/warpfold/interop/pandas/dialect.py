"""pandas under `fuse`."""

from __future__ import annotations

from warpfold.fusing.dialects import Dialect

DIALECT = Dialect()
