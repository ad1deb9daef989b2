"""`ganbound export`: a run's selected translator as an ONNX file."""

from ganbound.candidates.loaders import LoadContext, get_loader
from ganbound.candidates.onnx_files import export_onnx
from ganbound.errors import InputError
from ganbound.options import PathLike, to_path
from ganbound.progress import Progress
from ganbound.runs.stored_run import StoredRun
from ganbound.schemas.results import ExportResult, RunResult
from ganbound.storage.files import check_output_directory, write_atomic


def export(
    run: PathLike | RunResult,
    *,
    out: PathLike,
    checkpoint: str | None = None,
    progress: Progress | None = None,
) -> ExportResult:
    """Write only the network. It maps batches (N, C, H, W) with values in 0..1.

    Args:
        run: The directory or result of a run.
        out: A new file that ends in `.onnx`.
        checkpoint: By default, the run's best candidate.
        progress: Receives a message if the run's status is not `ok`.
    """
    stored_run, path = StoredRun.from_path(run, "cpu"), to_path(out)
    spec = stored_run.get_runnable_spec(checkpoint)
    if path.suffix.lower() != ".onnx" or path.exists():
        raise InputError(f"Cannot write {path}. Set --out to a new file that ends in .onnx.")
    check_output_directory(path, stored_run.find_input_directories(path))
    context = LoadContext(stored_run.preprocessor, stored_run.device)
    network, channels, side, source, target = get_loader(spec).load_exportable(spec, context)
    stored_run.warn_on_status(progress or Progress())
    metadata = {
        "side": str(side or ""),
        "source_range": f"{source.low:g} {source.high:g}",
        "target_range": f"{target.low:g} {target.high:g}",
    }
    write_atomic(path, export_onnx(network, channels, metadata))
    return ExportResult(
        status=stored_run.result.status if stored_run.result else None,
        checkpoint=spec.name,
        file=path,
        channels=channels,
        side=side,
        stride=network.stride,
    )
