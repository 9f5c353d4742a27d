"""What workbooks, Stata, Arrow and JSON files hold is what the same table holds as CSV."""

import io
import tracemalloc

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from python_calamine import CalamineWorkbook

from ragirl_ray.errors import InputError
from ragirl_ray.readers import workbook
from ragirl_ray.readers.expressions import Scope
from ragirl_ray.readers.logs import Columns, read_table

FRAME = pd.DataFrame({"who": list("aabb"), "trial": [1, 2, 1, 2], "dose": [2.125, 3.375] * 2})


def values(path, spec, **options):
    table = read_table(path, Columns(carry=tuple(FRAME), **options))
    return Scope(table).term(spec).values.to_pylist()


@pytest.mark.parametrize("decimal", [None, "comma"])
def test_numeric_cells_stay_as_they_are(tmp_path, decimal):
    mixed = FRAME.assign(dose=[2.125, "1,5", 3.375, "2,25"])
    for frame, doses in ((FRAME, [2.125, 3.375] * 2), (mixed, [2.125, 1.5, 3.375, 2.25])):
        frame.to_excel(path := tmp_path / "log.xlsx", startrow=2, startcol=1, index=False)
        frame.to_json(tmp_path / "log.json", orient="records")
        for source in (path, tmp_path / "*.xlsx", tmp_path / "log.json", frame):
            assert values(source, "dose", decimal=decimal) == doses
    assert values(path, "right(text(trial), 1)") == ["1", "2", "1", "2"]


def test_merged_cells_each_hold_the_value(tmp_path):
    FRAME.set_index(["who", "trial"]).to_excel(path := tmp_path / "log.xlsx", startrow=1)
    sheet = (book := openpyxl.load_workbook(path)).active
    sheet["A1"] = 2024
    sheet.merge_cells("A1:C1")
    sheet.merge_cells("B6:C6")
    book.save(path)
    assert values(path, "who") == list("aabb") and values(path, "dose")[-1] == 2


def test_a_stray_cell_on_another_sheet_is_never_loaded(tmp_path):
    FRAME.to_excel(path := tmp_path / "log.xlsx", index=False)
    notes = (book := openpyxl.load_workbook(path)).create_sheet("notes", 0)
    notes["A1"], notes["ALL9000"] = "About", "stray"
    book.save(path)
    heads = CalamineWorkbook.from_filelike(io.BytesIO(workbook._heads(path.read_bytes())))
    assert heads.get_sheet_by_name("notes", load_merged_cells=False).to_python() == [["About"]]
    tracemalloc.start()
    doses, (_, peak) = values(path, "dose"), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert doses == list(FRAME.dose) and peak < 30e6


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_name_may_hold_a_line_break(tmp_path, suffix):
    frame = FRAME.assign(**{'time\n(in "ms")': [5, 6, 7, None]})
    write = frame.to_csv if suffix == "csv" else frame.to_excel
    write(path := tmp_path / f"log.{suffix}", index=False)
    assert values(path, "dose") == list(FRAME.dose)
    with pytest.raises(InputError, match="has no value in row 5 of"):
        values(path, 'time (in "ms")')


def test_stata_codes_may_share_a_label(tmp_path):
    labels = {"key": {1: "up", 2: "down", 8: "other", 9: "other"}, "pay": {99: "NA"}}
    frame = FRAME.assign(key=[1, 8, 9, 2], pay=[2.125, 99, None, 4])
    frame.to_stata(path := tmp_path / "log.dta", value_labels=labels, write_index=False)
    assert values(path, "key") == ["up", "other", "other", "down"]
    assert values(path, "coalesce(pay, 0)") == [2.125, 0, 0, 4]


def test_an_arrow_stream_and_json_lines_are_known_by_their_content(tmp_path):
    table = pa.table(FRAME)
    with pa.ipc.new_stream(tmp_path / "log.arrow", table.schema) as stream:
        stream.write_table(table)
    FRAME.to_json(tmp_path / "lines.json", orient="records", lines=True)
    FRAME.to_json(tmp_path / "list.jsonl", orient="records")
    FRAME.to_json(tmp_path / "columns.json")
    for name in ("log.arrow", "lines.json", "list.jsonl", "columns.json"):
        assert values(tmp_path / name, "dose") == list(FRAME.dose)
    FRAME[:1].to_json(tmp_path / "one.json", orient="records", lines=True)
    assert values(tmp_path / "one.json", "dose") == [2.125]
