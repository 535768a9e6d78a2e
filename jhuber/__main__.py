"""`python -m jhuber`."""

from jhuber.cli import app

app(prog_name="jhuber")
