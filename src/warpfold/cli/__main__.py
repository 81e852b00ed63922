"""`python -m warpfold.cli`."""

from warpfold.cli.main import app

app(prog_name="warpfold")
