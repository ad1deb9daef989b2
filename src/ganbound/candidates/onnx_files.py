"""Loading and exporting ONNX models. Both require the `onnx` extra."""

import logging
import os
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ganbound.candidates.limits import check_model_size
from ganbound.candidates.translations import ModelInputSpec
from ganbound.errors import CandidateError, import_extra
from ganbound.nets.translator import Translator

_DTYPE_BY_ONNX_TYPE = {"tensor(float16)": torch.float16, "tensor(double)": torch.float64}
# A dimension that is dynamic, or longer than this, is assumed to be spatial.
_MAX_CHANNELS = 4
_FATAL_LOG_LEVEL = 4
_METADATA_PREFIX = "ganbound."


def load_onnx(path: Path) -> tuple[Callable[[Tensor], Tensor], ModelInputSpec]:
    """Return the model as a function of batches (N, C, H, W), and its input requirements."""
    onnxruntime = _import_onnxruntime()
    check_model_size(path)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_LOG_LEVEL
    options.intra_op_num_threads = torch.get_num_threads()
    # Idle threads would otherwise occupy the cores that witness training uses.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors have no common base class.
        raise CandidateError(f"{path} cannot be loaded as ONNX: {error}") from None
    model_inputs = session.get_inputs()
    if len(model_inputs) != 1 or len(model_inputs[0].shape) != 4:
        raise CandidateError(
            f"{path} has inputs of shapes {[x.shape for x in model_inputs]}. "
            "It must have one input: a batch of images."
        )
    [model_input] = model_inputs
    _, *dimensions = (size if isinstance(size, int) else None for size in model_input.shape)
    # TensorFlow's models have the channels last.
    is_channels_last = _is_channel_count(dimensions[2]) and not _is_channel_count(dimensions[0])
    channels, height, width = (dimensions[2], *dimensions[:2]) if is_channels_last else dimensions
    dtype = _DTYPE_BY_ONNX_TYPE.get(model_input.type, torch.float32)

    def run_model(batch: Tensor) -> Tensor:
        inputs = (batch.movedim(1, 3) if is_channels_last else batch).to(dtype).contiguous()
        outputs = torch.from_numpy(session.run(None, {model_input.name: inputs.numpy()})[0])
        return outputs.movedim(3, 1) if is_channels_last else outputs

    metadata = session.get_modelmeta().custom_metadata_map
    side, stride = (metadata.get(_METADATA_PREFIX + key, "") for key in ("side", "stride"))
    return run_model, ModelInputSpec(
        channels,
        (height, width) if height and width else None,
        int(side) if side.isdecimal() else None,
        max(1, int(stride)) if stride.isdecimal() else 1,
        has_unit_range=bool(stride),
    )


def find_external_data_files(path: Path) -> list[Path]:
    """Return the files in which the model stores tensors. Raises CandidateError if corrupt."""
    onnx = import_extra("onnx", "onnx", "ONNX")
    try:
        model = onnx.load(path, "protobuf", load_external_data=False)
    except Exception as error:  # The decoder's errors are those of its protobuf package.
        raise CandidateError(f"{path} cannot be loaded as ONNX: {error}") from None
    return [path.parent / name for name in sorted(set(_iterate_data_locations(model)))]


def _iterate_data_locations(message: Any) -> Iterator[str]:
    """Search all nested messages: tensors also occur in attributes, subgraphs and functions."""
    if message.DESCRIPTOR.name == "TensorProto":
        if message.data_location == message.EXTERNAL:
            yield from (entry.value for entry in message.external_data if entry.key == "location")
        return
    for descriptor, value in message.ListFields():
        if descriptor.message_type:
            for child in [value] if hasattr(value, "ListFields") else value:
                yield from _iterate_data_locations(child)


def _import_onnxruntime() -> Any:
    """Import ONNX Runtime with its telemetry off, as its Privacy.md describes."""
    # It reads this once, when it is first imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    onnxruntime = import_extra("onnxruntime", "onnx", "ONNX")
    # For a process that has imported it already, and for Windows' tracing backend.
    onnxruntime.disable_telemetry_events()
    return onnxruntime


def _is_channel_count(size: int | None) -> bool:
    return size is not None and 0 < size <= _MAX_CHANNELS


class _ExportWrapper(nn.Module):
    def __init__(self, translator: Translator) -> None:
        super().__init__()
        self.translator = translator

    def forward(self, images: Tensor) -> Tensor:
        return self.translator.translate(images).clamp(0, 1)


def export_onnx(translator: Translator, channels: int, metadata: dict[str, str]) -> bytes:
    """Return an ONNX file for any batch size, and any sides that are multiples of the stride.

    `translator` must be frozen: InstanceNorm's training path would fix the batch size.
    `channels` is the input's channel count. `metadata` and the stride are stored under keys
    that start with "ganbound.".
    """
    _import_onnxruntime()  # Before the exporter can import it.
    import_extra("onnxscript", "onnx", "ONNX")
    stride = translator.stride
    # Sizes of 0 and 1 would be exported as constants.
    example = torch.zeros(2, channels, 4 * stride, 6 * stride)
    dynamic_shapes = {
        0: torch.export.Dim("batch"),
        2: stride * torch.export.Dim("rows"),
        3: stride * torch.export.Dim("columns"),
    }
    logger = logging.getLogger("torch.onnx")
    previous_level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _ExportWrapper(translator.to(memory_format=torch.contiguous_format)).eval(),
                (example,),
                input_names=["images"],
                output_names=["outputs"],
                dynamic_shapes=(dynamic_shapes,),
                dynamo=True,
                verbose=False,
            )
    finally:
        logger.setLevel(previous_level)
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # Stack traces, which contain local paths.
    for key, value in (metadata | {"stride": str(stride)}).items():
        model.metadata_props.add(key=_METADATA_PREFIX + key, value=value)
    return model.SerializeToString()
