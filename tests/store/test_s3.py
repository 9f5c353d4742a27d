"""A folder in an object store: its URI, and its lease."""

import time
from types import SimpleNamespace

import pytest

from ragirl_ray.errors import InputError, WorkError
from ragirl_ray.store import lock
from ragirl_ray.store.earlier import publish
from ragirl_ray.store.folder import Folder
from ragirl_ray.store.output import check_output, claim
from ragirl_ray.store.record import RunRecord, is_run
from ragirl_ray.store.results import write_results
from ragirl_ray.store.status import STATUS, Status, read_status, write_status
from tests.store.bucket import OFFLINE, bucket
from tests.store.test_output import record, result


@pytest.fixture(scope="module")
def s3():
    with pytest.MonkeyPatch.context() as patch, bucket() as made:
        for name, value in OFFLINE.items():
            patch.setenv(name, value)
        yield made


@pytest.fixture(autouse=True)
def quick_beats(monkeypatch):
    monkeypatch.setattr(lock, "BEAT_SECONDS", 0.15)


@pytest.mark.parametrize("path", ["me@lab/run", "run#2", "a run/50%25", "why?/a:b@c", "étude+1"])
def test_a_path_means_what_it_says(s3, path):
    assert Folder(f"s3://runs/{path}").shown("a") == f"s3://runs/{path}/a"
    (folder := Folder(s3.uri(f"runs/{path}"))).write("a", b"here")
    assert s3.objects()[f"{path}/a"] == b"here"
    assert (folder.names(), str(folder)) == (["a"], f"s3://runs/{path}")


@pytest.mark.parametrize("uri", ["absent/run", "/run", "runs/run?colour=red&"])
def test_an_unusable_uri_is_refused_without_its_key(s3, uri):
    with pytest.raises(InputError) as raised:
        check_output(s3.uri(uri), "infer")
    assert s3.key not in str(raised.value) and "made" not in str(raised.value)


def test_a_recorded_command_line_has_no_key():
    typed = ["--out=s3://key:se/cret@runs/a", "s3://runs/me@lab"]
    made = RunRecord(command="infer", title="", settings={}, typed=typed)
    assert made.typed == ["--out=s3://runs/a", "s3://runs/me@lab"]


def test_another_store_may_not_carry_a_key():
    with pytest.raises(InputError, match="^A abfs:// URI cannot hold a key"):
        Folder("abfs://account:secret@container/run")


def test_a_subfolder_moves_to_earlier(s3):
    for gamma in (0.5, 0.7):
        with claim(s3.uri("runs/twice"), record(gamma=gamma)) as folder:
            publish(folder, {"model/a": str(gamma).encode()})
    assert [folder.read(f"{place}model/a") for place in ("earlier/001/", "")] == [b"0.5", b"0.7"]


def test_a_lease_refuses_a_live_holder_and_outlasts_a_dead_one(tmp_path):
    (folder := Folder(tmp_path)).write(lock.LOCK, b"de" * 16)
    with lock._lease(folder), pytest.raises(InputError, match="Another ragirl command"):
        lock._lease(Folder(tmp_path)).__enter__()
    assert not folder.exists(lock.LOCK)


@pytest.fixture
def outage(monkeypatch):
    """While it lists a folder's lease, that lease cannot be renewed."""
    cut_off, renew = [], lock._Lease.renew

    def renewing(lease):
        if lease in cut_off:
            raise WorkError("The store cannot be reached.")
        renew(lease)

    monkeypatch.setattr(lock._Lease, "renew", renewing)
    return cut_off


def test_a_writer_that_lost_its_lease_in_an_outage_writes_nothing_more(s3, outage):
    uri = s3.uri("runs/outage")
    first = claim(uri, record())
    outage.append((folder := first.__enter__()).guard.__self__)
    time.sleep(2 * lock.BEAT_SECONDS)  # for a renewal that was under way
    with claim(uri, record()) as second:
        outage.clear()
        with pytest.raises(WorkError, match="took over"):
            write_results(folder, [result()])
        first.__exit__(None, None, None)
        assert not second.exists("results.jsonl")
        write_results(second, [result()])  # its lease outlived the other's exit


def test_a_writer_whose_lease_nobody_took_goes_on_after_an_outage(s3, outage):
    with claim(s3.uri("runs/lull"), record()) as folder:
        outage.append(folder.guard.__self__)
        time.sleep(lock.BEAT_SECONDS * lock.SILENT_BEATS)
        with pytest.raises(WorkError, match="cannot be reached"):
            folder.write("a", b"")
        outage.clear()
        folder.write("a", b"late")
    assert s3.objects()["lull/a"] == b"late"


def test_a_status_that_is_replaced_while_it_is_read_is_read_again(s3, monkeypatch):
    writer, titles = Folder(uri := s3.uri("runs/watched")), ["a longer title", "a title"]
    write_status(writer, Status(title="first"))
    writer.write("run.json", record().model_dump_json().encode())
    real = writer.filesystem

    def opened(path, **options):
        stream = real.open_input_stream(path, **options)
        if titles:
            write_status(writer, Status(title=titles.pop()))
        return stream

    slow = SimpleNamespace(open_input_stream=opened, get_file_info=real.get_file_info)
    monkeypatch.setattr(Folder, "filesystem", property(lambda it: real if it is writer else slow))
    assert read_status(uri).title == "a longer title"
    writer.write(STATUS, b"{")
    with pytest.raises(InputError, match="status.json is damaged"):
        read_status(uri)


def test_a_file_in_a_runs_folder_is_known_as_such(s3):
    Folder(s3.uri("runs/lab/fit")).write("run.json", record().model_dump_json().encode())
    above = list(Folder(s3.uri("runs/lab/fit/model")).upwards())
    assert [is_run(folder) for folder in above] == [False, True, False, False]
