import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nervure.core import Forest, InputError
from nervure.io import read_swc, write_swc

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)


@st.composite
def forests(draw):
    count = draw(st.integers(1, 14))
    parents = [draw(st.sampled_from([node - 1, draw(st.integers(-1, node - 1))])) for node in range(count)]
    kinds = draw(st.lists(st.sampled_from([0, 1, 1, 1, 2, 3, 5, 66]), min_size=count, max_size=count))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    return Forest(rng.normal(0, 50, (count, 3)).round(3), rng.uniform(0.1, 2, count).round(3), kinds, parents)


def assert_same(read, forest):
    for column in ("positions", "radii", "kinds", "parents"):
        np.testing.assert_array_equal(getattr(read, column), getattr(forest, column))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("swc") / "a.swc"


@seeded
@given(
    forests(),
    st.sampled_from([(" ", "."), ("\t", "."), ("   ", "."), (",", "."), (", ", "."), (";", ","), ("\t", ",")]),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n", " # note\n"]),
    st.sampled_from(["", "\ufeff", "# Größe, 1 2 3\n", "n,type,x,y,z,radius,parent\n"]),
    st.sampled_from([(0, -1), (1, -1), (1, 0), (10**12, -1)]),
    st.sampled_from([[], ["7", "label"]]),
    st.randoms(use_true_random=False),
)
def test_dialects_give_the_same_forest(path, forest, marks, newline, header, numbering, extra, random):
    (separator, decimal), (first, no_parent) = marks, numbering
    ids = [first + 3 * rank for rank in random.sample(range(len(forest)), len(forest))]
    order = random.sample(range(len(forest)), len(forest))
    lines = []
    for node in order:
        parent = ids[forest.parents[node]] if forest.parents[node] >= 0 else no_parent
        fields = [ids[node], forest.kinds[node], *forest.positions[node], forest.radii[node], parent]
        lines.append(separator.join([str(field).replace(".", decimal) for field in fields] + extra))
    path.write_bytes((header + newline.join(lines)).encode())
    assert_same(read_swc(path), forest.select(np.array(order)))


@settings(seeded, max_examples=300)
@given(st.lists(st.sampled_from([*'0123 ,;.-#\n\t"\0\x0cx', "nan", "1e999", "1 1 0 0 0 1 -1\n", "2 3 1 1 1 1 1\n"])))
def test_any_text_is_a_forest_or_a_one_line_error(path, pieces):
    path.write_text("".join(pieces))
    try:
        assert len(read_swc(path)) <= "".join(pieces).count("\n") + 1
    except InputError as error:
        assert str(error).startswith(str(path)) and "\n" not in str(error)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("2 3 0 0 0 1 3\n3 3 1 0 0 1 2", "lines 4, 5: the parents run in a cycle"),
        ("2 3 0 0 0 1 2", "line 4: the parents run in a cycle"),
        ("2 3 0 0 0 1 9", "line 4: the parent is not in the file"),
        ("1 3 0 0 0 1 -1", "lines 3, 4: the same id"),
        ("2 3 nan 0 0 1 1", "line 4: a value is NaN"),
        ("2 3 0 0 0 -2 1", "line 4: the radius is negative"),
        ("2 3 0 0 0 1 1.5", "line 4: id, type and parent must be whole"),
        ("2 3 0 0 0 1 1\n3 3 0 0", "line 5: expected seven numbers"),
        ("2 3 O 0 0 1 1\n3 3 0 0 0 1 1", "line 4: expected seven numbers"),
        ("2,3,0,,0,1,1,1", "line 4: a field is empty"),
    ],
)
def test_faults_are_named_by_line(path, lines, message):
    path.write_text(f"# comment\n\n1 1 0 0 0 1 -1\n{lines}\n")
    with pytest.raises(InputError, match=message):
        read_swc(path)


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="MorphIO has no build for this Python")
@pytest.mark.filterwarnings("ignore")
@seeded
@given(forests())
def test_what_is_written_reads_back_here_and_in_morphio_neurom_and_navis(path, forest):
    import morphio
    import navis
    import neurom

    write_swc(path, forest)
    assert_same(read_swc(path), forest.sorted())
    strict = morphio.Morphology(str(path), warning_handler=morphio.WarningHandlerCollector())
    points = np.concatenate([strict.soma.points, strict.points])
    lone = (forest.graph.degrees == 0).sum()  # MorphIO drops a neurite of one point
    assert len(np.unique(points, axis=0)) >= len(forest) - lone
    assert len(neurom.load_morphology(strict).neurites) == len(strict.root_sections)
    neuron = navis.read_swc(path)
    assert (neuron.n_nodes, neuron.n_trees) == (len(forest), len(forest.roots))


def test_an_empty_forest_reads_back(path):
    write_swc(path, Forest.empty())
    assert len(read_swc(path)) == 0


def test_a_long_chain_needs_no_recursion(path):
    count = 100_000
    path.write_text("".join(f"{n} 3 {n} 0 0 1 {n + 1 if n < count else -1}\n" for n in range(1, count + 1)))
    assert read_swc(path).length == count - 1
