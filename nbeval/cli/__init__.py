"""The command line."""

import re
import sys

import typer

from nbeval.cli import comparing, engagement, gating
from nbeval.records.errors import InputError

app = typer.Typer(
    help="Is the change really better, and what did it break?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # Its tracebacks print local variables, keys among them.
    rich_markup_mode=None,
)

for command in (
    *(comparing.demo, comparing.compare, comparing.report),
    *(gating.run, gating.promote, gating.sign_off, gating.gate, gating.lint, gating.spend),
    engagement.engagement,
):
    app.command()(command)


def _with_flags(message: str) -> str:
    """Advice in the words of the command line."""
    message = re.sub(r"columns=\{'(\w+)': '([^']+)'\}", r"--column '\1=\2'", message)
    message = message.replace("dayfirst=True or False", "--dayfirst or --monthfirst")
    return message.replace("observed_at=", "--observed-at ")


def main() -> None:
    # A terminal that cannot show a character of an id must not cost the user the verdict.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except InputError as error:
        print(f"nbeval: {_with_flags(str(error))}", file=sys.stderr)
        sys.exit(2)
