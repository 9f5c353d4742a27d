import gzip
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ragirl_ray.errors import InputError
from ragirl_ray.readers.expressions import Scope
from ragirl_ray.readers.logs import Columns, read_log, read_table

COLUMNS = Columns(episode="file", step="trial", action="key", feature="pay")


@pytest.fixture
def study(tmp_path):
    files = {
        "sub-2/func/run-2.tsv": "trial\tkey\tpay\n0\tup\t1\n1\tdown\t2\n",
        "sub-10/func/run-10.tsv": "Pay\tKey\tTrial\trt\n3\tup\t0\t0.4\n4.5\tup\t1\t0.3\n",
        "participants.tsv": "subject\tage\n" + "2\t30\n" * 9,
        "about.json": '{"name": "study"}',
        ".copies/run-2.tsv": "trial\tkey\tpay\n0\tup\t9\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.mark.parametrize("pattern", ["", "sub-*/func/*.tsv", "**/run-*"])
def test_a_folder_or_glob_is_one_table(study, pattern):
    table = read_table(study / pattern, COLUMNS)
    assert table.cells["file"].to_pylist() == ["run-2.tsv"] * 2 + ["run-10.tsv"] * 2
    assert any("participants.tsv" in note for note in table.notes) == (not pattern)
    log = read_log(study / pattern, Columns("row", action="key", feature="pay", carry="trial"))
    assert log.groups["all"].features[:, 0].tolist() == [1, 2, 3, 4.5]
    assert (len(log.groups["all"]), log.sha256) == (4, table.sha256)


def test_a_list_of_paths_is_read_as_their_glob(study):
    listed = read_table(sorted(study.glob("sub-*/func/*")), COLUMNS)
    assert listed.cells.equals(read_table(study, COLUMNS).cells)


def test_files_of_one_name_are_told_apart(study):
    (study / "sub-10/func/run-10.tsv").rename(study / "sub-10/func/run-2.tsv")
    assert len(read_log(study, COLUMNS).groups["all"]) == 2


def test_formats_may_be_mixed_but_not_repeated(study):
    frame = pd.DataFrame({"trial": [0], "key": ["up"], "pay": [0.5]})
    frame.to_parquet(study / "run-3.parquet")
    assert read_log(study, COLUMNS).groups["all"].features.sum() == 11
    frame.to_csv(study / "run-3.csv")
    with pytest.raises(InputError, match="two formats"):
        read_log(study, COLUMNS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("trial\tkey\tpay\n0\tup\t1\n1\tup\t\n", "'pay' has no value in row 3 of run-3.tsv"),
        ("trial\tkey\n0\tup\n", "'pay' has no value in row 2 of run-3.tsv"),
        ("trial\tkey\tpay\n0\tup\t1\n0\tup\t1\n1\n", "Row 4 of run-3.tsv"),
    ],
)
def test_a_bad_file_is_named_and_never_skipped(study, text, message):
    (study / "run-3.tsv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_log(study, COLUMNS)


FLIPS = Columns(action="accept", cluster="subject", carry=("gain", "loss"))
_RNG = np.random.default_rng(0)
CHOICES = pd.DataFrame(
    {
        "subject": np.repeat(["a", "b", "c"], 12),
        "gain": _RNG.integers(21, 80, 36) * 50,
        "loss": _RNG.integers(5, 40, 36) / 4,
        "accept": _RNG.integers(0, 2, 36),
    }
)
A, B, C = (rows for _, rows in CHOICES.groupby("subject"))


@pytest.fixture
def people(tmp_path, monkeypatch):
    """The current folder, with a file for each of three people."""
    monkeypatch.chdir(tmp_path)
    for number, rows in enumerate((A, B, C), 1):
        rows.to_csv(f"sub{number}.csv", index=False)
    Path("old").mkdir()


def read_whole(source=".", **options):
    """Asserts that each choice is read once, and returns the table."""
    scope = Scope(table := read_table(source, replace(FLIPS, **options)))
    found = zip(*(scope.values(name).to_pylist() for name in CHOICES), strict=True)
    assert sorted(found) == sorted(CHOICES.itertuples(index=False, name=None))
    return table


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("old/sub3.csv", lambda name: shutil.copy("sub3.csv", name)),
        ("old/sub3.csv", lambda name: C[:5].to_csv(name, index=False)),
        ("old/sub3.xlsx", lambda name: C.to_excel(name, index=False)),
        ("Copy of sub3 (2).csv", lambda name: C.to_csv(name, index=False, sep=";", decimal=",")),
        ("sub2.csv.gz", lambda name: B.to_csv(name, index=False)),
        ("sub1.csv.bak", lambda name: A.assign(accept=0).to_csv(name, index=False)),
        ("_pilot.csv", lambda name: A.assign(subject="me").to_csv(name, index=False)),
        ("latest.csv", lambda name: Path(name).symlink_to("sub1.csv")),
        ("~$sub1.xlsx", lambda name: Path(name).write_bytes(b"\x04user")),
        ("fit.py", lambda name: Path(name).write_text("names = subject, gain, loss\nx = 1\n")),
        ("face.png", lambda name: Path(name).write_bytes(b"\x89PNG\0\0")),
    ],
)
def test_a_file_that_is_no_more_data_is_left_out_and_named(people, name, write):
    write(name)
    for source in (".", "**/*", [str(path) for path in Path().iterdir() if path.name[0] != "_"]):
        table = read_whole(source)
        if isinstance(source, str) or name[0] != "_":
            assert table.sizes == {"sub1.csv": 12, "sub2.csv": 12, "sub3.csv": 12, name: 0}
            assert any(note.startswith("Left out") and name in note for note in table.notes)


def test_a_linked_folder_is_read_once_even_in_a_circle(people):
    for path in list(Path().glob("*.csv")):
        path.rename("old" / path)
    Path("latest").symlink_to("old")
    Path("old/up").symlink_to("..")
    assert "latest/sub1.csv (a link to old/sub1.csv)" in read_whole().notes[1]


def test_files_of_any_name_are_read_if_they_hold_the_log(people):
    with zipfile.ZipFile("sub1.zip", "w") as archive:
        archive.write("sub1.csv")
    Path("sub1.csv").unlink()
    Path("sub2.csv").rename("sub2.tab")
    Path("sub3.iqdat.gz").write_bytes(gzip.compress(Path("sub3.csv").read_bytes()))
    Path("sub3.csv").unlink()
    assert read_whole().notes == ["Rows by file: sub1.zip 12; sub2.tab 12; sub3.iqdat.gz 12."]


@pytest.mark.parametrize(
    ("name", "rows", "message"),
    [
        ("final.csv", B, "rows of final.csv are also in sub2.csv"),
        ("all.csv", CHOICES.sort_values("gain"), "rows of sub1.csv are also in all.csv"),
        (
            "old/sub2.csv",
            B.replace(B.gain.iloc[0], 1),
            "Most rows of old/sub2.csv are also in sub2",
        ),
    ],
)
def test_rows_that_may_count_twice_are_refused_with_both_files(people, name, rows, message):
    rows.to_csv(name, index=False)
    with pytest.raises(InputError, match=message):
        read_whole()


@pytest.mark.parametrize("name", ["sub{}.csv", "sub{}/data.csv"])
def test_people_who_chose_alike_are_all_read_once_files_stand_for_people(tmp_path, name):
    for number, switch in enumerate((3, 3, 7)):
        (path := tmp_path / name.format(number)).parent.mkdir(exist_ok=True)
        path.write_text("p,safe\n" + "".join(f"{p},{int(p < switch)}\n" for p in range(10)))
    with pytest.raises(InputError, match="give --cluster file"):
        read_table(tmp_path, Columns(action="safe"))
    table = read_table(tmp_path, by_file := Columns(action="safe", cluster="file"))
    assert len(table) == 30 and table.notes[-1].endswith("Both are read.")
    pd.DataFrame({"p": range(20), "safe": 1})[10:].to_csv(tmp_path / "late.csv", index=False)
    both = [pd.read_csv(tmp_path / each) for each in (name.format(2), "late.csv")]
    pd.concat(both).to_csv(tmp_path / "all.csv", index=False)
    with pytest.raises(InputError, match="also in all.csv"):
        read_table(tmp_path, by_file)


def test_a_part_of_the_log_that_cannot_be_read_is_an_error(people):
    Path("sub4.tab").write_text("subject\tgain\tloss\taccept\nd\t1\t2\t1\nd\t1\t2\t1\nd\t1\n")
    with pytest.raises(InputError, match="Row 4 of sub4.tab"):
        read_whole()
    Path("sub4.tab").unlink()
    Path("sub4.json").write_text(A.to_json(orient="records").replace("}]", "},]"))
    with pytest.raises(InputError, match="Cannot read sub4.json"):
        read_whole()
    Path("sub4.json").unlink()
    Path("sub4.csv").symlink_to("not fetched")
    with pytest.raises(InputError, match="Cannot read sub4.csv"):
        read_whole()


def test_each_file_has_its_own_decimal_mark(people):
    dotted = C.assign(gain=[f"{gain:,}".replace(",", ".") for gain in C.gain])
    dotted.to_csv("sub3.csv", sep=";", decimal=",", index=False)
    Path("sub1.csv").unlink()
    A.astype({"gain": float}).to_parquet("sub1.parquet", index=False)
    read_whole()
    dotted.assign(loss=1).to_csv("sub3.csv", sep=";", index=False)  # nothing shows its mark
    with pytest.raises(InputError, match="'gain' is ambiguous in row 2 of sub3.csv"):
        read_whole()
    B.assign(gain=2.125, loss=1).to_csv("sub2.csv", index=False)
    gains = Scope(read_table(".", replace(FLIPS, decimal="comma"))).values("gain").to_pylist()
    assert gains == [*A.gain, *[2.125] * 12, *C.gain]


def test_a_point_is_in_doubt_beside_like_files_with_decimal_commas(tmp_path):
    (tmp_path / "a.tsv").write_text("gain\tloss\n1.250,5\t1\n")
    (tmp_path / "b.tsv").write_text("gain\tloss\n2.650\t1\n")
    with pytest.raises(InputError, match="ambiguous in row 2 of b.tsv"):
        Scope(read_table(tmp_path)).values("gain")


def test_rows_can_be_dropped_from_a_folder_of_hundreds_of_files(tmp_path):
    for number in range(130):
        (tmp_path / f"{number}.csv").write_text(f"gain,accept\n{number},1\n{number},0\n")
    table = read_table(tmp_path, Columns(where="accept = 1"))
    assert table.cells["file"].to_pylist() == [f"{number}.csv" for number in range(130)]
    assert table.notes[0].endswith("19.csv 2; and 110 more, in run.json.")
