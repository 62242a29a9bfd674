"""A log shows whether validation collapsed after the step that a rule selects."""

from dgsplits.baselines import import_runs, table
from tests.importing.logs import flat, lines_of, write_log


def test_only_the_algorithm_that_collapsed_is_marked(tmp_path):
    write_log(tmp_path / "sweep" / "sound", lines_of([0], flat(0.9)))
    write_log(tmp_path / "sweep" / "broken", lines_of([0], lambda step, *_: 0.9 if step < 20 else 0.2, algorithm="IRM"))
    import_runs(tmp_path / "sweep", tmp_path / "runs")
    cells = table(tmp_path / "runs", selection="validation").cells
    assert {cell.method.split()[0] for cell in cells if "validation_collapsed" in cell.caveats} == {"IRM"}
