import numpy as np
import pytest
import roifile
import shapely

from nervure import Box, InputError, PointPattern, Polygon, Sample, Study
from nervure.io import read_points, write_points

SQUARE = Box((0, 0), (10, 10))
WINDOWS = "sample,x0,x1,y0,y1\na,0,10,0,10\nb,0,20,0,20\n"


@pytest.fixture
def read(tmp_path):
    def call(points, windows=None, /, **options):
        (tmp_path / "p.csv").write_text(points)
        if windows:
            (tmp_path / "w.csv").write_text(windows)
        place = {"windows": tmp_path / "w.csv"} if windows else {"window": SQUARE}
        return read_points(tmp_path / "p.csv", **place | options)

    return call


def counts(study):
    return {key.name: len(pattern) for key, pattern in study.patterns.items()}


def test_a_study_reads_back_as_written(tmp_path):
    rng = np.random.default_rng(0)
    ring = Polygon(shapely.Point(0, 0).buffer(5) - shapely.Point(1, 0).buffer(1), (0, 3))
    marks = {"kind": np.array(["base", "end"]), "tree": np.array(["01", "01"]), "order": np.array([0.0, 2.0])}
    study = Study(
        {
            Sample("-/-", "007", "foot", "=1+1"): PointPattern(ring.uniform(2, rng), ring, marks),
            Sample("Contrôle", "NA", "", "2"): PointPattern([], Box((0, 0, 0), (1, 2, 3))),
        }
    )
    write_points(tmp_path, study)
    found = read_points(tmp_path).patterns
    assert list(found) == list(study.patterns)
    for key, pattern in study.patterns.items():
        assert found[key].window == pattern.window
        assert np.array_equal(found[key].points, pattern.points)
        assert all(np.array_equal(found[key].marks[name], values) for name, values in pattern.marks.items())


def test_a_folder_of_result_folders(tmp_path):
    for name, points in [("s10", [[1, 1]]), ("s2", []), (".nervure-partial-1", [[1, 1]])]:
        (tmp_path / name).mkdir()
        write_points(tmp_path / name, PointPattern(points, SQUARE), name="stack")
    assert list(counts(read_points(tmp_path)).items()) == [("s2", 0), ("s10", 1)]


def test_a_table_of_groups_names_result_folders(tmp_path):
    for name in ("a", "b", "mean"):
        (tmp_path / name).mkdir()
        write_points(tmp_path / name, PointPattern([[1, 1], [2, 2]], SQUARE), name=name)
    groups = tmp_path / "groups.csv"
    groups.write_text("name;Genotype;mouse;day\na;wt;1;0\nb;wt;1;7\nmean;ko;2;0\n")
    naming = {"groups": groups, "columns": {"group": "Genotype"}}
    assert [*counts(read_points(tmp_path, **naming))] == ["ko/2/mean", "wt/1/a", "wt/1/b"]
    assert [*counts(read_points(tmp_path, **naming, where={"day": "0", "group": "wt"}))] == ["wt/1/a"]
    assert [*counts(read_points(tmp_path, where={"sample": "b"}))] == ["b"]
    for rows, message in [
        ("a,wt\nb,wt", "no row has the name mean"),
        ("a,wt\nb,\nmean,ko", "row 3 has no group"),
        ("a,wt\nb,wt\na,ko", "listed twice"),
        ("a,wt\n,wt", "row 3 has no name"),
        ("a,wt\nb,wt.\nmean,ko", "full stop"),
    ]:
        groups.write_text(f"name,group\n{rows}\n")
        with pytest.raises(InputError, match=message):
            read_points(tmp_path, groups=groups)


def test_sample_names_may_repeat_between_subjects_and_rows_may_mingle(read):
    study = read("x,y,subject,sample\n1,1,s2,a\n2,2,s1,a\n3,3,s2,a\n15,15,s1,b\n", WINDOWS)
    assert list(counts(study).items()) == [("s1/a", 1), ("s1/b", 1), ("s2/a", 2)]


def test_windows_supply_groups_and_empty_samples(read):
    windows = "Animal ID,group,x0,x1,y0,y1\n1,wt,0,9,0,9\n2,ko,0,9,0,9\n"
    assert counts(read("x,y,mouse\n1,1,1\n", windows)) == {"ko/2": 0, "wt/1": 1}
    assert counts(read("x,y,mouse\n1,1,1\n", windows, where={"group": "ko"})) == {"ko/2": 0}


def test_an_empty_sample_of_no_known_group_is_not_called_all(read):
    assert read("x,y,group,sample\n1,1,wt,a\n", WINDOWS).design.names("group") == ["unassigned", "wt"]


def test_selecting_by_a_column_of_samples_or_of_points(read):
    table = "x,y,sample,day,shape\n1,1,a,1,thin\n2,2,a,1,stubby\n3,3,b,2,stubby\n"
    assert counts(read(table, where={"Day": "1"})) == {"a": 2}
    assert counts(read(table, where={"shape": "thin"})) == {"a": 1, "b": 0}
    assert counts(read(table, where={"sample": ["a", "b"]})) == {"a": 2, "b": 1}


def test_columns_by_other_names(read):
    study = read("X,Y,XM,YM,Label\n99,99,1,2,a.tif\n", columns={"x": "XM", "y": "ym", "sample": "Label"})
    assert study.patterns[Sample(sample="a.tif")].points.tolist() == [[1, 2]]
    assert counts(read("X,Y,Label\n1,1,a.tif:1\n2,2,a.tif:2\n")) == {"all": 2}
    assert read("x,y,X (µm),Y (µm)\n99,99,1,2\n").patterns[Sample()].points.tolist() == [[1, 2]]


def test_depth(read):
    assert read("x,y,z\n1,1,0\n2,2,0\n").patterns[Sample()].ndim == 2
    assert counts(read("x,y,z\n1,1,0\n1,1,5\n", project=True)) == {"all": 2}


def test_kinds(read):
    (pattern,) = read("x,y,Kind,order\n1,1,Base,\n1,1,branch,1\n3,3,branch,2\n").patterns.values()
    assert counts(read("x,y,kind\n1,1,End\n2,2,Base\n", where={"kind": "end"})) == {"all": 1}
    assert [len(pattern.of_kind(kind)) for kind in ("base", "branch", "first-branch", "end")] == [1, 2, 1, 0]


def test_bad_points_are_left_out_only_on_request_and_named(read, caplog):
    table = "x,y\n1,1\n11,1\n1,1\n"
    assert counts(read(table, outside="drop", duplicates="keep")) == {"all": 2}
    assert counts(read(table, outside="drop", duplicates="drop")) == {"all": 1}
    assert "row 3 lies outside" in caplog.text
    assert "row 4 duplicates" in caplog.text


def test_an_roi_is_a_window_in_the_frame_of_fijis_measurements(read, tmp_path):
    outline = roifile.ImagejRoi.frompoints([[0, 0], [20, 0], [0, 20]])
    outline.roitype = roifile.ROI_TYPE.POLYGON
    outline.tofile(tmp_path / "area.roi")
    place = {"window": None, "windows": tmp_path / "area.roi"}
    window = read("X,Y\n1,1\n", **place, pixel_size=[0.5]).patterns[Sample()].window
    assert window.shape.equals(shapely.Polygon([(0, 0), (10, 0), (0, 10)]))
    with pytest.raises(InputError, match="--pixel-size"):
        read("X,Y\n1,1\n", **place)


@pytest.mark.parametrize(
    ("points", "windows", "options", "message"),
    [
        ("x,y\n1,1\n", None, {"window": None}, "never guessed"),
        ("a,b\n1,1\n", None, {}, "--column x=NAME"),
        ("x_nm,y_nm\n1,1\n", None, {}, "in µm"),
        ("x,y\n1,1\n\n11,1\n", None, {}, "row 4 lies outside"),
        ("x,y\n1,1\n2,2\n1,1\n", None, {}, "row 4 duplicates"),
        ("x,y\n1,1\n2,\n", None, {}, "needs a number in row 3"),
        ("x,y,z\n1,1,1\n2,2,2\n", None, {}, "--project"),
        ("x,y,z (nm)\n1,1,1\n2,2,2\n", None, {}, "--column z="),
        ("x,y,group\n1,1,a\n2,2,\n", None, {}, "row 3 has no group"),
        ("x,y,group\n1,1,Control\n2,2,control\n", None, {}, "only in case"),
        ("x,y,group\n1,1,Control\n2,2,Con\u200btrol\n", None, {}, "spell them alike"),
        ("x,y,kind\n1,1,end\n2,2,\n", None, {}, "row 3 has no kind"),
        ("x,y,animal,patient\n1,1,a,b\n", None, {}, "--column subject="),
        ("x,y,sample\n1,1,c\n", WINDOWS, {}, "c, which has no window"),
        ("x,y\n1,1\n", WINDOWS, {}, "matches 2 windows"),
        ("x,y,sample\n1,1,a\n", WINDOWS + "b,0,9,0,9\n", {}, "two windows"),
        ("x,y\n1,1\n", "x0,x1,y0,y1\n5,0,0,5\n", {}, "w.csv: row 2"),
        ("x,y\n1,1\n", "x0,x1,y0\n0,5,0\n", {}, "needs x0, x1, y0 and y1"),
        ("x,y\n1,1\n", 'wkt\n"POLYGON ((0 0, 5"\n', {}, "not a polygon"),
        ("x,y\n1,1\n", None, {"where": {"site": "foot"}}, "no column site"),
        ("x,y,site\n1,1,calf\n", None, {"where": {"site": "foot"}}, "no row has site 'foot'; .* calf"),
        ("x,y,group\n1,1,a\n2,2,b\n", None, {"where": {"group": ["a", "bb"]}}, "no row has group 'bb'"),
        ("x,y,shape\n1,1,thin\n2,2,fat\n", None, {"where": {"shape": "Thin"}}, "no row has shape 'Thin'"),
        ("x,y,group,site\n1,1,a,p\n2,2,b,q\n", None, {"where": {"group": "a", "site": "q"}}, "no sample matches"),
        ("x,y,subject\n1,1,M1\n2,2,m1\n", None, {}, "subjects 'M1' and 'm1' differ only in case"),
        ("x,y,sample\n1,1,a\n", WINDOWS + "Total,0,30,0,30\n", {}, "w.csv: row 4, 'Total', seems to sum up"),
        (" ,Label,X,Y\n1,a.tif,1,1\n2,a.tif,3,5\n3,Mean,2,3\n4,SD,1.4,2.8\n", None, {}, "row 4, 'Mean'"),
        ("x,y,Image\n1,1,a\n2,2,a\n3,3,b\n4,4,b\n", None, {}, "--column sample=Image"),
        ("x,y,subject,sample,day\n1,1,m,a,0\n2,2,m,a,0\n3,3,m,a,7\n4,4,m,a,7\n", None, {}, "day 0, 7"),
        ("x,y,sample\n11,1,a\n1,1,a\n21,1,b\n", WINDOWS, {}, "row 2, 4 lies outside"),
        ("x,y,day\n1,1,1\n", None, {"where": {"day": "2"}}, "no row has day '2'"),
        ("x,y\n1,1\n", None, {"columns": {"subject": "Cage"}}, "no column Cage"),
        ("x,y\n", None, {}, None),
    ],
)
def test_faults_are_named(read, points, windows, options, message):
    if message is None:
        assert counts(read(points, windows, **options)) == {"all": 0}
        return
    with pytest.raises(InputError, match=message):
        read(points, windows, **options)
