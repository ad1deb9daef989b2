"""Charts take over a third of a small run, so only tests with the marker `charts` draw them."""

from contextlib import contextmanager
from unittest import mock

from matplotlib.figure import Figure

from ganbound.report import exports

_REAL_FUNCTIONS = Figure.savefig, exports.export_chart
_STUB_FUNCTIONS = (lambda _, buffer, **__: buffer.write("<svg></svg>")), (lambda *_, **__: {})


@contextmanager
def configure_charts(is_enabled):
    save_chart, export_chart = _REAL_FUNCTIONS if is_enabled else _STUB_FUNCTIONS
    with (
        mock.patch.object(Figure, "savefig", save_chart),
        mock.patch.object(exports, "export_chart", export_chart),
    ):
        yield
