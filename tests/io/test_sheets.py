import csv
import io
import math

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nervure import InputError
from nervure.io.sheet_table import SheetError
from nervure.io.sheets import read_sheet

HEADER = "file,group,subject,analysis"
SEEDED = settings(
    derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)


@pytest.fixture
def sheet(tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("a.tif", "b.tif", "c.tif", "d.tif", "e.swc", "in/é.tif"):
        (tmp_path / name).touch()

    def read(*lines, **options):
        (tmp_path / "sheet.csv").write_text("\n".join(lines), encoding="utf-8")
        return read_sheet(tmp_path / "sheet.csv", **options)

    return read


def faults(sheet, *lines, **options):
    with pytest.raises(SheetError) as raised:
        sheet(*lines, **options)
    return [fault.split("sheet.csv: ")[1] for fault in raised.value.faults]


def test_every_fault_is_listed_by_row(sheet):
    found = faults(
        sheet,
        f"{HEADER},day,voxel_size,age",
        "gone.tif,x,1,trace,,,50",
        "a.tif,,2,trace,,,51",
        "b.tif,X,3,count,Monday,,old",
        "c.tif,x,4,trace,,big,52",
        "c.tif,x,4,trace,,,53",
        "e.swc,x,5,spines,,,54",
    )
    expected = ["row 2: file gone.tif", "row 3: no group", "row 4: day", "row 4: analysis 'count'", "row 4: group 'X'"]
    expected += ["row 4: age mixes", "row 5: voxel_size 'big'", "row 6: c.tif is in row 5", "row 7: an SWC"]
    assert [fault[: len(start)] for fault, start in zip(found, expected, strict=True)] == expected


def test_no_row_is_cut_from_a_long_list(sheet):
    [fault] = faults(sheet, f"{HEADER},time", *(f"a.tif,x,,trace,{time}" for time in range(1, 31)))
    assert fault.startswith(f"row {', '.join(map(str, range(2, 32)))}: no subject")


def test_faults_of_the_header(sheet):
    assert "spell it channel" in faults(sheet, f"{HEADER},chanel", "a.tif,x,1,trace,2")[0]
    assert [fault[:17] for fault in faults(sheet, "file,group", "a.tif,x")] == [
        "no column subject",
        "no column analysi",
    ]
    assert "no rows" in faults(sheet, HEADER)[0]
    assert "body_side" in faults(sheet, f"{HEADER},side", "a.tif,x,1,skin,left")[0]


def test_a_sheet_as_people_save_it(sheet, tmp_path):
    header = [
        "File name",
        "GROUP",
        "Mouse ID",
        " Analysis",
        "Voxel size (µm)",
        "Channel",
        "Manual count",
        "Age (years)",
    ]
    cells = ["in\\e\u0301.tif", "Contrôle", "007", "Trace", "0,5 x 0,5 x 2", "2.0", "12", "61,5"]
    book = openpyxl.Workbook()
    for row in (["My study"], [], header, [*cells[:5], 2, 12, 61.5]):
        book.active.append(row)
    book.save(tmp_path / "sheet.xlsx")
    for read in (sheet("\ufeffMy study", "", ";".join(header), ";".join(cells)), read_sheet(tmp_path / "sheet.xlsx")):
        [row] = read.rows
        assert (row.number, row.path, row.analysis) == (4, tmp_path / "in/é.tif", "trace")
        assert (row.key[:2], row.manual_count, row.covariates) == (("Contrôle", "007"), 12, {"age_years": 61.5})
        assert row.options == {"channel": "2", "voxel_size": (0.5, 0.5, 2)}


@pytest.mark.parametrize("cell", ["0,5", "1,5", "0.5,0,1", "1,2,3,4"])
def test_an_ambiguous_voxel_size_is_refused(sheet, cell):
    assert "row 2: voxel_size" in faults(sheet, f"{HEADER},voxel_size", f'a.tif,x,1,trace,"{cell}"')[0]


def test_only_age_and_sex_are_covariates_unless_others_are_named(sheet):
    lines = [
        f"{HEADER},Notes,bmi,sex,slide,score,age",
        "a.tif,x,1,trace,dim,22,Female,1,3,60",
        "b.tif,x,1,trace,,,f,2,3,",
        "c.tif,y,2,trace,,25,M,1,,NA",
    ]
    read = sheet(*lines)
    assert read.covariates == ("sex", "age")
    assert read.rows[1].covariates == {"sex": "f", "age": 60}
    assert math.isnan(read.rows[2].covariates["age"])
    assert read.notes[0].startswith("Column Notes, bmi, slide, score was not used")
    assert sheet(*lines, covariates=[]).covariates == ()
    assert sheet(*lines, covariates=["Score"]).covariates == ("score",)
    assert faults(sheet, *lines, covariates=["slide"])[0].startswith("row 3: slide differs")
    assert "no further column height" in faults(sheet, *lines, covariates=["height"])[0]


def test_one_subject_name_in_two_groups_is_one_subject_only_if_paired(sheet):
    lines = f"{HEADER},age", "a.tif,x,M1,trace,30", "b.tif,y,m1,trace,40", "c.tif,y,M2,trace,35"
    paired, unpaired = sheet(*lines, paired=True), sheet(*lines)
    assert [row.covariates["age"] for row in paired.rows] == [30, 40, 35]
    assert [len({row.individual for row in each.rows}) for each in (paired, unpaired)] == [2, 3]
    assert not paired.notes
    assert "add --paired" in unpaired.notes[0]


@pytest.mark.parametrize("column", ["day", "site"])
def test_a_blank_below_a_merged_cell_is_no_visit_or_site_of_its_own(sheet, column):
    [fault] = faults(sheet, f"{HEADER},{column}", "a.tif,x,1,trace,7", "b.tif,x,1,trace,", "c.tif,x,2,trace,")
    assert fault.startswith(f"row 3: no {column}")


def test_a_row_marked_exclude_is_not_silently_included(sheet):
    assert faults(sheet, f"{HEADER},exclude", "a.tif,x,1,trace,", "b.tif,x,2,spines,yes")[0].startswith("row 3: excl")


def as_text(rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue()


@SEEDED
@given(
    names=st.lists(
        st.text('abÉ<>=+./\\,;" 1', min_size=1, max_size=6).map(str.strip).filter(bool), min_size=3, max_size=3
    ),
    day=st.integers(-400, 400).map(lambda quarter: quarter / 4),
    order=st.permutations(range(6)),
    delimiter=st.sampled_from(",;\t"),
)
def test_any_names_in_any_column_order_come_back(sheet, names, day, order, delimiter):
    header = ["file", "analysis", "group", "subject", "site", "day"]
    cells = ["a.tif", "skin", *names, str(day).replace(".", "," if delimiter == ";" else ".")]
    [row] = sheet(as_text([[line[at] for at in order] for line in (header, cells)], delimiter)).rows
    assert (list(row.key[:3]), row.day) == (names, day)


@SEEDED
@given(st.data())
def test_any_cells_give_rows_or_an_input_error(sheet, data):
    columns = ["day", "age", "sample", "voxel_size", "window", "root", "invert", "backbone", "model", "x", "", "file"]
    header = [*HEADER.split(","), *data.draw(st.lists(st.sampled_from(columns), max_size=4))]
    cell = st.sampled_from(["", "1", "1,5", "1.234", "inf", "NA", "a.tif", "0,1,0,1", "a" * 300]) | st.text(max_size=5)
    starts = st.sampled_from(
        [["a.tif", "x", "1", "trace"], ["e.swc", "y", "2", "skin"], ["b.tif", "x", "1", "spines"], []]
    )
    rows = [
        start + data.draw(st.lists(cell, min_size=len(header) - len(start), max_size=len(header) - len(start)))
        for start in data.draw(st.lists(starts, min_size=1, max_size=3))
    ]
    try:
        read = sheet(as_text([header, *rows], ","))
    except InputError as error:
        assert "sheet.csv" in str(error)
    else:
        assert all(row.path.exists() and row.key.group and row.key.subject for row in read.rows)
