"""Help, exit statuses, tables and packaging."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from ragirl_ray.cli import main
from ragirl_ray.cli.tables import console, print_aversions, print_results, status_view
from ragirl_ray.estimates import Estimate, Fit, Result
from ragirl_ray.store.status import ExpertStatus, Status

ROOT = Path(__file__).parents[2]


def python(*words, **options):
    return subprocess.run([sys.executable, *words], capture_output=True, text=True, **options)


@pytest.mark.parametrize("command", [[], ["sweep"]])
def test_help_imports_nothing_heavy(command):
    ran = python("-X", "importtime", "-m", "ragirl_ray.cli", *command, "--help")
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert ran.returncode == 0 and "Usage: ragirl" in ran.stdout
    assert "typer" in imported
    assert not imported & {"numpy", "ray", "torch", "pyarrow", "duckdb"}


def test_a_fit_of_a_task_imports_no_compiler_and_only_the_parts_of_scipy_that_it_uses(tmp_path):
    """SciPy loads `scipy.stats` and the like on first use, if only `scipy` is imported."""
    rows = (
        f"{gain},{loss},{int(gain + gain * loss % 3 > loss)}"
        for gain in range(1, 9)
        for loss in range(1, 9)
    )
    (tmp_path / "log.csv").write_text("\n".join(["gain,loss,take", *rows]))
    words = f"infer {tmp_path}/log.csv --task coin-flips --action take --out {tmp_path}/run"
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n"
    ran = python(
        "-c", f"{code}from ragirl_ray.cli import main; main()", *words.split(), "--risk", "entropic"
    )
    imported = set(ran.stderr.split())
    assert ran.returncode == 0 and "scipy.special" in imported, ran.stderr
    assert not imported & {"numba", "jax", "torch", "ray", "scipy.stats", "scipy.optimize"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("sweep absent.yaml --out out", "no job file absent.yaml. Built-in jobs: quickstart"),
        ("sweep job.yaml --out out --seeds 1,b", "--seeds takes whole numbers"),
        ("sweep job.yaml --out out --cpus 0", "--cpus must be 1 or more"),
        ("sweep job.yaml --out out --cpus 1 --address auto", "--cpus sizes a local Ray"),
        ("sweep job.yaml --out out --address http://127.0.0.1:8265", "ray job submit"),
        ("sweep job.yaml --out .", "not a ragirl run"),
        ("sweep job.yaml --out nowhere://out", "Cannot open nowhere://out"),
        ("sample job.yaml --out out", "Run `ragirl train` first"),
        ("status out", "does not exist"),
        ("report .", "not a ragirl run"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(tmp_path, monkeypatch, capsys, words, message):
    job = tmp_path / "job.yaml"
    job.write_text("experiments: [{env: portfolio, risk: entropic, aversion: 1}]")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["ragirl", *words.split()])
    with pytest.raises(SystemExit, match="2"):
        main()
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [job]


@pytest.mark.parametrize("show", [print_results, print_aversions])
def test_a_table_shows_users_text_as_it_is(capsys, show):
    row = Estimate(parameter="aversion", estimate=-1.23456, low=-2, high=float("inf"), verdict="ok")
    fit = Fit(risk="entropic", method="gmm", estimates=[row])
    show([Result(expert="[/red] :smile:", policy="known", risk="entropic", fits=[fit])])
    text = capsys.readouterr().out
    assert all(part in text for part in ("[/red] :smile:", "-1.235", "-2 to inf", "ok"))


def test_a_sweep_by_likelihood_alone_shows_its_aversion(capsys):
    row = Estimate(parameter="aversion", estimate=0.123, low=0.1, high=0.2, verdict="ok")
    fit = Fit(risk="entropic", method="likelihood", estimates=[row])
    print_aversions([Result(expert="a", policy="known", risk="entropic", fits=[fit])])
    assert "0.123" in capsys.readouterr().out


def test_control_characters_never_reach_the_terminal(capsys, monkeypatch):
    name = "a\x1b]0;title\x07\x9b2J\rb"
    fit = Fit(risk=name, method="gmm", estimates=[Estimate(parameter=name, estimate=1)])
    results = [Result(expert=name, policy="known", fits=[fit], error=name, warnings=[name])]
    print_results(results)
    print_aversions(results)
    experts = [ExpertStatus(expert=name, error=name)]
    console().print(status_view(Status(title=name, experts=experts), 80))
    monkeypatch.setattr(sys, "argv", ["ragirl", "status", name])
    with pytest.raises(SystemExit, match="2"):
        main()
    for text in capsys.readouterr():
        assert r"a\x1b]0;title" in text and text.replace("\n", "").isprintable()


def test_a_label_that_the_outputs_encoding_lacks_is_escaped(tmp_path, monkeypatch):
    rows = [f"静,{10 + i % 7 * 4},{5 + i % 5 * 4},{i % 3 % 2}" for i in range(60)]
    (tmp_path / "log.csv").write_text("\n".join(["mood,gain,loss,accept", *rows]), "utf-8")
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")  # as on Windows, when output is redirected
    options = "--task coin-flips --action accept --by mood --risk mean-variance"
    log, out = tmp_path / "log.csv", tmp_path / "out"
    ran = python("-m", "ragirl_ray.cli", "infer", log, *options.split(), "--out", out)
    assert ran.returncode == 0 and r"\u9759" in ran.stdout, ran.stderr


def test_a_logs_table_gives_reasons_and_p_values_and_girl_only_if_asked(capsys):
    rows = [
        Estimate(parameter="aversion", estimate=1, verdict="not identified", reason="imprecise"),
        Estimate(parameter="effect:aversion:dose", estimate=2, verdict="ok", p_value=0.0321),
    ]
    fits = [Fit(risk="entropic", method=method, estimates=rows) for method in ("gmm", "girl")]
    print_results(results := [Result(expert="all", policy="table", fits=fits)])
    text = " ".join(capsys.readouterr().out.split())
    assert "[1] not identified (imprecise)" in text and "2 0.032 ok" in text and "girl" not in text
    print_results(results, methods=["gmm", "girl"])
    assert "entropic, girl" in capsys.readouterr().out


def test_each_estimate_is_shown_against_the_truth_on_its_own_scale(capsys):
    def fit(method, value, truth):
        row = Estimate(parameter="aversion", estimate=value, truth=truth)
        return Fit(risk="entropic", method=method, estimates=[row])

    fits = [fit("gmm", 2.1, 2), fit("girl", 3.9, 4)]
    print_aversions([Result(expert="e", policy="known", risk="entropic", aversion=4, fits=fits)])
    assert "e 2 [2.1] [3.9] (truth 4)" in " ".join(capsys.readouterr().out.split())


def test_the_wheel_carries_the_jobs_and_the_reports_templates(tmp_path):
    built = python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    assert built.returncode == 0, built.stderr
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path)
    script = "from ragirl_ray.sweep.job import find_job; print(find_job('quickstart'))"
    found = python("-c", script, cwd=tmp_path).stdout.strip()
    assert found == str(tmp_path / "ragirl_ray/jobs/quickstart.yaml")
    assert list(tmp_path.glob("ragirl_ray/report/templates/*.css"))
