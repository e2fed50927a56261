"""A pytest plugin that skips what needs an optional package, for an install of the core alone."""

import pytest

from dimer.errors import MissingExtraError

OPTIONAL = {
    *("anndata", "distributed", "hdf5plugin", "keras", "memelite", "onnx"),
    *("pyarrow", "tangermeme", "torch", "zarr"),
}


def _lacks_an_extra(error):
    if isinstance(error, MissingExtraError):
        return True
    return isinstance(error, ModuleNotFoundError) and error.name.partition(".")[0] in OPTIONAL


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    report = yield
    if call.excinfo and _lacks_an_extra(call.excinfo.value):
        report.outcome = "skipped"
        report.longrepr = (report.nodeid, 0, str(call.excinfo.value))
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    missing = [name for name in OPTIONAL if f"No module named '{name}'" in report.longreprtext]
    if report.failed and missing:
        report.outcome = "skipped"
        report.longrepr = (collector.nodeid, 0, f"needs {missing[0]}")
    return report
