"""The `ragirl` command. Each command imports what it needs when it runs, so help is quick."""

import sys

import typer

from ragirl_ray.errors import InputError, WorkError

app = typer.Typer(
    help="Recover a decision maker's reward weights and aversion to risk from their behaviour.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def main() -> None:
    try:
        app(prog_name="ragirl")
    except (InputError, WorkError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
