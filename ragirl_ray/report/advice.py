"""The one next step. Its cause and cure are the sentence of the finding that withheld `ok`."""

import re
import shlex
from collections import Counter
from typing import NamedTuple

from ragirl_ray.estimates import Estimate, Fit, Result
from ragirl_ray.report.commands import Commands
from ragirl_ray.report.findings import bounds_hold, find, foremost, free, main_fit, rivals
from ragirl_ray.report.levels import where
from ragirl_ray.report.names import column_name, neutral, parsed, subject
from ragirl_ray.report.statements import readable

FIX = re.compile(r"--fix ((?:(?!--).)+?=-?\d+(?:\.\d+)?)")
MOST_EPISODES = 1_000_000  # in a study that is suggested


class Step(NamedTuple):
    words: str
    command: str = ""  # that takes it


def advised(results: list[Result], run: Commands) -> Step:
    """The step that most groups need."""
    fits = [(result, fit) for result in results if (fit := main_fit(result))]
    main = [
        (r, fit, rows[0]) for r, fit in fits if (rows := _signs(fit) or withheld(foremost(fit)))
    ]
    lesser = [(r, fit, rows[0]) for r, fit in fits if (rows := withheld(fit.estimates))]
    if blocked := main or lesser:
        reasons = Counter(row.reason for _, _, row in blocked)
        result, fit, row = max(blocked, key=lambda each: reasons[each[2].reason])
        cause = next(filter(None, (_cause(each, row) for each in (fit, *result.fits))), "")
        named = "--" in cause and not result.env  # a sweep has keys, not options
        cure, command = _named(cause, fit, run) if named else _cure(result, fit, row, run)
        whom = _whom(result, reasons[row.reason], len(results))
        caution = "Report only what is marked ok. " * (not main)
        return Step(caution + whom + f"{cause} {cure}".strip(), command)
    if failed := [result for result in results if not result.fits]:
        return Step(f"Mend what stopped {failed[0].expert}, and run the same command again.")
    if short := [result for result in results if result.converged is False]:
        return _train_longer(short, run)
    return _onwards(results, run) if results else Step("")


def withheld(rows: list[Estimate]) -> list[Estimate]:
    return [row for row in rows if row.verdict in ("not identified", "misfit")]


def _signs(fit: Fit) -> list[Estimate]:
    """An open sign is the first thing to settle, and the easiest."""
    return [row for row in fit.estimates if row.reason == "sign"]


def _whom(first: Result, count: int, total: int) -> str:
    others = f" and {count - 1:,} more" if count > 1 else ""
    return f"For {first.expert}{others}: " if total > 1 else ""


def _cause(fit: Fit, row: Estimate) -> str:
    own = (f for f in fit.findings if not f.parameters or row.parameter in f.parameters)
    return next((readable(fit, f.sentence) for f in own if f.verdict and f.code == row.reason), "")


def _named(cause: str, fit: Fit, run: Commands) -> Step:
    """The command for a finding whose sentence says which option to add or leave out."""
    if (held := FIX.search(cause)) and find(fit, held[1].rpartition("=")[0]):
        return Step("", run.again("--fix", held[1]))
    dropped = re.findall(r"Leave out (--[a-z-]+)", cause)
    return Step("", run.again(without=dropped) if dropped else "")


def _cure(result: Result, fit: Fit, row: Estimate, run: Commands) -> Step:
    """Advice for a finding whose sentence names no option."""
    if row.reason is None:
        words = "These results record no cause. Run the command again with this release."
        return Step(words, run.again())
    few = bounds_hold(row) or row.reason.startswith("few-")
    if result.env and not few:
        return _train_longer([result], run)
    if result.env:
        key = f"episodes: {4 * result.episodes}" if result.episodes else "more episodes"
        return Step(f"Give its experiment {key} in the job file, and run it again.", run.again())
    if not few:
        model = (
            "--task describes" if fit.gradients == "stated" else "--observe and --feature describe"
        )
        return Step(f"Check that {model} the choice, or try another --risk.")
    if (by := run.settings.get("by")) and not fit.people:
        if not _takes_people(fit, run):
            return Step("To pool the groups, leave out --by.", run.again(without=["--by"]))
        words = f"To pool the groups, give --person {shlex.quote(by)} in place of --by."
        return Step(words, _by_person(by, run))
    wanted = {subject(e.parameter) for e in foremost(fit)}
    others = [subject(e.parameter) for e in (row, *free(fit))]
    others = [n for n in others if n not in wanted and parsed(n).kind == "preference"]
    others = [n for n in others if neutral(n) is not None and not where(fit, n)]
    if others and bounds_hold(row) and not row.parameter.startswith("spread:"):
        held = f"{others[0]}={neutral(others[0]):g}"
        words = f"Add data, or hold a parameter that you know, as with --fix {shlex.quote(held)}."
        return Step(words, run.again("--fix", held))
    if fit.people:
        size = 2 * len(fit.people)
        words = f"Add people or choices: a recovery study with --people {size} shows the gain."
        return Step(words, run.recover(fit.risk, "--people", str(size)))
    return Step("Add data, or check that --where keeps all that it should.")


def _train_longer(results: list[Result], run: Commands) -> Step:
    steps = max((result.training[-1].steps for result in results if result.training), default=0)
    key = f"training: {{max_steps: {2 * steps}}}" if steps else "a higher max_steps under training"
    words = f"To train for longer, give the experiment {key} in the job file, and run it again."
    return Step(words, run.again())


def _onwards(results: list[Result], run: Commands) -> Step:
    """The next step where every estimate is ok, or none has a verdict."""
    fit = main_fit(result := results[0])
    if fit is None or not any(e.verdict for e in fit.estimates):
        if result.env:
            return Step("For intervals and verdicts, list gmm under methods in the job file.")
        words = "For intervals and verdicts, leave out --method."
        return Step(words, run.again(without=["--method"]))
    if result.env:
        used = sorted({each.seed or 0 for each in results})
        seeds = ",".join(map(str, [*used, used[-1] + 1, used[-1] + 2]))
        words = "To see how far this repeats, run it with more seeds."
        return Step(words, run.again("--seeds", seeds, without=["--seeds"]))
    if rivals(result, fit):
        words = "The data do not choose the preference. Choose on other grounds, as with --risk "
        alone = run.again("--risk", fit.risk, without=["--risk"])
        return Step(f"{words}{shlex.quote(fit.risk)}.", alone)
    return _further(result, fit, run)


def _further(result: Result, fit: Fit, run: Commands) -> Step:
    done, cluster = "Report the estimates below.", run.settings.get("cluster")
    if (unit := cluster or run.settings.get("by")) and _takes_people(fit, run) and not fit.people:
        words = (
            f"{done} If {column_name(unit)} names people, --person {shlex.quote(unit)} in place of "
            f"{'--cluster' if cluster else '--by'} estimates each one and how much they differ."
        )
        return Step(words, _by_person(unit, run))
    if fit.method != "likelihood":
        return Step(f"{done} To see whether they hold in part of the log, add --where.")
    episodes = min(2 * (result.episodes or 50), MOST_EPISODES)
    size = ("--people", str(2 * len(fit.people))) if fit.people else ("--episodes", str(episodes))
    words = f"{done} To plan the next study, try a recovery study with {' '.join(size)}."
    return Step(words, run.recover(fit.risk, *size))


def _by_person(unit: str, run: Commands) -> str:
    by = ["--by"] * (run.settings.get("by") == unit)
    of_gradients = "--method", "--policy", "--probability", "--agent"
    return run.again("--person", unit, without=[*by, "--cluster", *of_gradients])


def _takes_people(fit: Fit, run: Commands) -> bool:
    """--person needs the odds, and does not choose among candidates."""
    return fit.gradients in ("stated", "supplied", "counted") and not run.settings.get("candidate")
