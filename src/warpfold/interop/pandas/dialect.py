"""pandas under `fuse`."""

from __future__ import annotations

from warpfold.fusing.dialect import Dialect

DIALECT = Dialect()
