"""The `ragirl` command. Each command imports what it needs when it runs, so help is quick."""

import io
import sys

import typer

from ragirl_ray.cli import after, classic, folders, infer, sweep
from ragirl_ray.errors import InputError, WorkError

app = typer.Typer(
    help="Recover a decision maker's reward weights and aversion to risk from their behaviour.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("sweep", help="Train, sample and invert a job's experts. Run it again to resume.")(
    sweep.command("train", "sample", "invert")
)
app.command("train", help="Only train a job's experts.")(sweep.command("train"))
app.command("sample", help="Only sample its trained experts.")(sweep.command("sample"))
app.command("invert", help="Only invert its sampled experts.")(sweep.command("invert"))
app.command()(infer.infer)
app.command()(after.predict)
app.command()(after.simulate)
app.command()(after.recover)
app.command()(folders.status)
app.command()(folders.report)
app.add_typer(classic.app, name="classic")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a letter of a label
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="ragirl")
    except (InputError, WorkError, OSError) as error:
        from ragirl_ray.terminal import printable

        print(printable(f"Error: {error}"), file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
