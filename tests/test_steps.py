"""What a long fit shows of its steps."""

import io
import re
import sys
import threading

import numpy as np
import pytest

from ragirl_ray import infer, steps
from ragirl_ray.cli import app
from ragirl_ray.inference.estimators.likelihood import candidates
from ragirl_ray.steps import counted, say, showing, step


class Stream(io.StringIO):
    """Lets a step last until it has been shown."""

    def __init__(self, terminal=False):
        super().__init__()
        self.terminal, self.changed = terminal, threading.Condition()

    def isatty(self):
        return self.terminal

    def write(self, text):
        with self.changed:
            self.changed.notify_all()
            return super().write(text)

    def wait_for(self, text):
        with self.changed:
            assert self.changed.wait_for(lambda: text in self.getvalue(), 20), self.getvalue()


@pytest.fixture
def hasty(monkeypatch):
    monkeypatch.setattr(steps, "QUIET_SECONDS", 0.01)
    monkeypatch.setattr(steps, "REFRESH_SECONDS", 0.01)
    monkeypatch.setenv("TERM", "xterm")
    for name in "FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE":
        monkeypatch.delenv(name, raising=False)


def test_short_work_shows_nothing(capsys):
    with showing(), step("Fitting", 1, 2):
        assert list(counted("ab")) == ["a", "b"]
    assert capsys.readouterr() == ("", "")


def test_a_log_gets_one_plain_line_for_each_step_that_lasts(hasty, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream := Stream())
    with showing(), step("Fitting", 2, 3), step(""), step("only"):
        for name in counted(["[b]old\x1b[2J", "two\nlines"]):
            stream.wait_for("lines (2 of 2)" if "two" in name else "(1 of 2)")
            threading.Event().wait(0.05)
    places = [re.fullmatch(r"\[0:\d\d] (.*)", line)[1] for line in stream.getvalue().splitlines()]
    assert [place for place in places if place.count(">") == 2] == [
        r"Fitting (2 of 3) > only > [b]old\x1b[2J (1 of 2)",
        "Fitting (2 of 3) > only > two lines (2 of 2)",
    ]


def test_a_terminal_gets_one_line_that_is_erased_even_after_an_error(hasty, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream := Stream(terminal=True))
    threads = threading.active_count()
    with pytest.raises(KeyboardInterrupt), showing():
        for _ in counted(["entropic", "crra"]):
            stream.wait_for("entropic (1 of 2)")
            say("It stays.")
            raise KeyboardInterrupt
    assert "It stays.\n" in stream.getvalue() and threading.active_count() == threads
    assert stream.getvalue().endswith("\x1b[?25h\r\x1b[1A\x1b[2K")  # the cursor is back; erased


def test_a_closed_stream_does_not_end_the_work(hasty, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream := Stream())
    with showing():
        stream.close()
        say("Nobody reads this.")
        assert list(counted(range(3))) == [0, 1, 2]


@pytest.mark.parametrize("command", [False, True])
def test_a_long_fit_says_which_step_it_is_on(command, hasty, capsys, monkeypatch, tmp_path):
    rng, stream, fit = np.random.default_rng(0), Stream(), candidates.candidates
    gain, loss = rng.integers(1, 9, (2, 200))
    rows = np.column_stack([gain, loss, rng.logistic(size=200) < gain - loss, np.arange(200) % 2])
    path, risks = tmp_path / "log.csv", ["mean-variance", "entropic"]
    np.savetxt(path, rows, "%d", ",", header="gain,loss,take,arm", comments="")
    expected = f"Fitting (2 of {2 + command}) > group 1 (2 of 2) > likelihood > entropic (2 of 2)"
    fitted = []

    def slowly(*arguments):
        fitted.append(arguments[1].label)
        if len(fitted) == 4:
            stream.wait_for(expected)
        return fit(*arguments)

    monkeypatch.setattr(candidates, "candidates", slowly)
    monkeypatch.setattr(sys, "stderr", stream)
    if command:
        monkeypatch.setattr("ragirl_ray.inference.analysis.write_report", lambda *_: None)
        words = f"infer {path} --task coin-flips --action take --by arm --out {tmp_path / 'run'}"
        words += "".join(f" --risk {name}" for name in risks)
        app(words.split(), standalone_mode=False)
    else:
        infer(path, task="coin-flips", action="take", by="arm", risk=risks)
    assert fitted == risks * 2 and "(2 of 2)" not in capsys.readouterr().out
