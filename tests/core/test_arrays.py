import numpy as np

from nervure.core.arrays import stack_tables


def test_stacked_tables_keep_the_type_of_each_cell_and_leave_gaps_empty():
    first, second = {"x": np.array([0.5]), "tree": np.array([7])}, {"x": np.array([1.5]), "tree": np.array([2.5])}
    table = stack_tables([first, second | {"kind": np.array(["end"])}, {"x": np.empty(0)}])
    cells = {name: list(map(str, column)) for name, column in table.items()}
    assert cells == {"x": ["0.5", "1.5"], "tree": ["7", "2.5"], "kind": ["None", "end"]}
