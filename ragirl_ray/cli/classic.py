"""`ragirl classic`: published linear programs, and their papers' experiments."""

import json
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ragirl_ray.cli.options import Address
from ragirl_ray.errors import InputError

if TYPE_CHECKING:
    from ragirl_ray.classic.experiments import Finished
    from ragirl_ray.store.folder import Folder

app = typer.Typer(
    help="Ng and Russell's and Singh et al.'s linear programs, and their experiments.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Out = Annotated[str, typer.Option(metavar="DIR", help="The folder to write to.")]


@app.command()
def lp(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="MDP.npz", help="Holds transitions[action, state, next] and policy[state]."
        ),
    ],
    gamma: Annotated[float, typer.Option(help="The discount, between 0 and 1.")],
    out: Out,
    penalty: Annotated[
        float | None,
        typer.Option(help="On the reward's L1 norm. Default: just under the one that zeroes it."),
    ] = None,
    bound: Annotated[float, typer.Option(help="The largest size of any state's reward.")] = 1.0,
) -> None:
    """Find the states' rewards that make a policy optimal."""
    from ragirl_ray.classic import finite
    from ragirl_ray.readers.arrays_file import read_npz
    from ragirl_ray.store.record import file_digest, versions
    from ragirl_ray.store.results import as_csv

    if "transitions" in (unread := read_npz(file)) and len(unread.shape("transitions")) == 3:
        finite.check_size(unread.shape("transitions")[2])
    arrays = read_npz(file, ("transitions", "policy"))
    mdp, policy = finite.from_transitions(arrays["transitions"]), arrays["policy"]
    found = finite.recover(mdp, policy, gamma, penalty, bound)
    tied = finite.check(mdp, policy, found.reward, gamma).tied
    record = {
        "inputs": {file.name: file_digest(file)},
        "gamma": gamma,
        "bound": bound,
        "penalty": found.penalty,
        "threshold": found.threshold,
        "tied_states": tied.tolist(),
        "versions": versions(),
    }
    files = {
        "reward.csv": as_csv(("state", "reward"), enumerate(found.reward.tolist())),
        "reward.json": json.dumps(record, indent=1).encode(),
    }
    print(f"Penalty {found.penalty:.4g}; the reward is zero from {found.threshold:.4g} on.")
    if len(tied):
        print(f"The policy is optimal, with a tie in {len(tied)} of {mdp.states} states.")
    else:
        print("The policy is the only optimal one.")
    print("Other rewards explain it too: this one has the widest margins for its size.")
    with _held(out) as folder:
        _save(folder, files)


@app.command()
def envelope(
    out: Out,
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="[CHOICES.npz]",
            help="Holds costs[demonstration, disturbance] and slopes[demonstration, disturbance, "
            "control]. Default: a simulated expert's.",
        ),
    ] = None,
    tolerance: Annotated[
        float | None, typer.Option(help="How inexact the file's expert may be. Default: 1e-5.")
    ] = None,
    demonstrations: Annotated[
        int | None, typer.Option(min=1, help="How many to simulate. Default: 100.")
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="For the simulation. Default: 0.")] = None,
) -> None:
    """Bound the chances that a cautious expert guards against."""
    from ragirl_ray.classic.envelope import TOLERANCE, recover
    from ragirl_ray.classic.experiments import controller
    from ragirl_ray.readers.arrays_file import read_npz
    from ragirl_ray.report.envelopes import envelope_files
    from ragirl_ray.store.record import file_digest, versions

    record: dict[str, object]
    if file is None:
        if tolerance is not None:
            raise InputError("--tolerance is for a file of choices.")
        found = controller.run(seed or 0, demonstrations or controller.DEMONSTRATIONS)
        record = {"seed": seed or 0}
    else:
        if demonstrations is not None or seed is not None:
            raise InputError("--demonstrations and --seed are for the simulation, with no file.")
        arrays = read_npz(file, ("costs", "slopes"))
        tolerance = TOLERANCE if tolerance is None else tolerance
        found = controller.Pruning(
            recover(arrays["costs"], arrays["slopes"], arrays.get("bounds"), tolerance)
        )
        record = {"inputs": {file.name: file_digest(file)}, "tolerance": tolerance}
    record |= found.figures | {"versions": versions()}
    files = envelope_files(found) | {"envelope.json": json.dumps(record, indent=1).encode()}
    _show([found])
    for k, (low, high) in enumerate(found.recovered.ranges()):
        print(f"The chance of disturbance {k} is taken to lie within {low:.3f} to {high:.3f}.")
    print("The expert's own envelope lies inside this one, and may be smaller.")
    with _held(out) as folder:
        _save(folder, files)


@app.command()
def reproduce(
    out: Out,
    seed: Annotated[int, typer.Option(min=0, help="For the sampled states and trajectories.")] = 0,
    address: Address = None,
) -> None:
    """Run the papers' six experiments, and draw what they recover."""
    from ragirl_ray.report.experiments import experiment_files
    from ragirl_ray.sweep import reproduce as tasks

    chosen, finished = tasks.experiments(seed), {}
    with _held(out) as folder, closing(tasks.reproduce(chosen, address)) as running:
        try:
            for name, outcome in running:
                finished[name] = outcome
                print(f"Finished {name} ({len(finished)} of {len(chosen)})", flush=True)
        finally:  # what finished is kept, whatever became of the rest
            if outcomes := {name: finished[name] for name in chosen if name in finished}:
                _save(folder, experiment_files(outcomes, seed))
    _show(outcomes.values())


def _show(outcomes: "Iterable[Finished]") -> None:
    from ragirl_ray.cli.tables import console, number, table

    rows = table("experiment", "quantity", "value", numbers=["value"])
    for outcome in outcomes:
        for row, (quantity, value) in enumerate(outcome.figures.items()):
            rows.add_row("" if row else outcome.title, quantity, number(value))
    console().print("", rows, sep="\n")


@contextmanager
def _held(out: str) -> "Iterator[Folder]":
    from ragirl_ray.store.folder import Folder
    from ragirl_ray.store.lock import locked
    from ragirl_ray.store.output import check_output

    if not (folder := Folder(out)).exists():
        check_output(folder, "sweep")  # a new folder must be somewhere that a sweep's could be
    with locked(folder):
        yield folder


def _save(folder: "Folder", files: dict[str, bytes]) -> None:
    """Different results under the same names move to `earlier/`, together."""
    from ragirl_ray.store.earlier import shelve

    present = [name for name in files if folder.exists(name)]
    if any(folder.read(name) != files[name] for name in present):
        print(f"Moved the earlier results to {folder.shown(shelve(folder, present))}")
    for name, data in files.items():
        folder.write(name, data)
    print(f"Wrote {', '.join(files)} to {folder.shown()}")
