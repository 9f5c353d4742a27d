"""What made the estimates, and what is now known against the release that did."""

import json
import shlex
from collections.abc import Iterator
from typing import Any

from ragirl_ray.estimates import Result
from ragirl_ray.report.text import number, plain
from ragirl_ray.store.experts import planned_id
from ragirl_ray.store.record import RunRecord

LONGEST_VALUE, MOST_SETTINGS = 160, 300
# By format, release and command. CHANGELOG.md has each fault in full.
FAULTS = {
    (1, "0.1.0", "sweep"): "Its intervals are known to be wrong: some are too narrow or too near "
    "zero, and its inverse was told things that an observer could not know.",
    (1, "0.1.0", "infer"): "Its intervals are known to be wrong: an ok aversion could be 10-20% "
    "too high, and a true model could be called a misfit.",
    (1, "0.2.0", "sweep"): "Its inverse was told the reward's sign and the directions in which "
    "training had converged, so its intervals can be narrower than an observer's would be.",
    (1, "0.2.0", "infer"): "Its intervals are known to be wrong, and marked ok, for some logs: "
    "win-or-lose returns, a large constant in a feature, an unobserved state, a reward stored a "
    "row late, or gambles whose odds were stated.",
    (2, "0.3.0", "infer"): "Its intervals are known to be wrong, and marked ok, for some logs: a "
    "trading book with noise on a cap or a fee, an entropic network, or fewer telling states than "
    "parameters. A population's spreads and effects could be a little too sure.",
    (2, "0.3.1", "infer"): "Its intervals are known to be wrong, and marked ok, for some logs: a "
    "greedy agent's, a folder that holds copies, or a chooser who lapses, leans to one option or "
    "discounts.",
    **dict.fromkeys(
        [(2, "0.3.0", "sweep"), (2, "0.3.1", "sweep")],
        "Its intervals are known to be wrong, and marked ok, for some environments with a "
        "transition table, and for experts that it called converged while they still improved.",
    ),
}
RERUN = "Run the same command again with this release, before you publish any interval."


def release(record: RunRecord) -> str:
    return record.versions.get("ragirl-ray", "unknown")


def known_fault(record: RunRecord) -> str:
    fault = FAULTS.get((record.format, release(record), record.command))
    return f"These estimates were made by ragirl {release(record)}. {fault}" if fault else ""


def origin(record: RunRecord) -> Iterator[tuple[str, str]]:
    untyped = f"ragirl {record.command}, with the settings below; no command line was recorded"
    yield "Command", shlex.join(record.typed) or untyped
    yield "Estimates made by", f"ragirl {release(record)}"
    if record.command == "infer":
        yield "Rows analysed", "not recorded" if record.rows is None else f"{record.rows:,}"
    for name, digest in record.inputs.items():
        yield f"SHA-256 of {name}", digest
    others = (f"{name} {v}" for name, v in record.versions.items() if name != "ragirl-ray")
    yield "Other versions", ", ".join(others)


def budgets(results: list[Result], resolved: dict[str, Any]) -> list[list[str]]:
    """A heading, and for each expert the settings that a job file may leave to their defaults."""
    rows = [["Expert", "Temperature", "Discount", "Episodes", "Steps trained", "Budget"]]
    for result in results:
        if own := resolved.get("experts", {}).get(planned_id(result.expert)):
            trained = result.training[-1].steps if result.training else None
            counts = [f"{count:,}" if count else "" for count in (own["episodes"], trained)]
            exact = [number(own[name], 6) for name in ("temperature", "gamma")]
            rows.append([result.expert, *exact, *counts, _budget(own["training"])])
    return rows if rows[1:] else []


def _budget(training: dict[str, Any]) -> str:
    if steps := training.get("max_steps"):
        return f"{steps:,} steps"
    if batches := training.get("polish_batches"):
        return f"exploring, then {2 * batches * training['batch_steps']:,} steps"
    return "the default"


def flat(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Nested settings as dotted names and short values."""
    if isinstance(value, list | tuple) and any(isinstance(item, dict) for item in value):
        value = dict(enumerate(value, 1))
    if isinstance(value, dict):
        for key, item in value.items():
            yield from flat(item, f"{path}.{key}" if path else str(key))
    else:
        text = (
            value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
        )
        yield plain(path, LONGEST_VALUE), plain(text, LONGEST_VALUE)
