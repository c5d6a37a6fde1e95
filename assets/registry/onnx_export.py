"""A model as one ONNX file, with its scaling inside the graph."""

import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.files import replacing
from arcuate.assets.registry.versions import Version


def _require_onnx() -> None:
    if not find_spec("onnxscript"):
        raise ArcuateError('Exporting needs ONNX. In the checkout, run: pip install ".[onnx]"')


def is_exported(path: Path) -> bool:
    """Whether `export` wrote this file."""
    _require_onnx()
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        return False
    return {"version", "targets"} <= {entry.key for entry in model.metadata_props}


def export(version: Version, path: Path) -> None:
    _require_onnx()
    import torch

    from arcuate.ml.training.bounded import Bounded

    signature = version.study.signature(version.metadata.task)
    outputs = list(signature.outputs)
    inputs = {name: torch.from_numpy(values) for name, values in signature.inputs.items()}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), replacing(path) as draft:
        program = torch.onnx.export(
            Bounded(version.net(), list(signature.outputs.values())).eval(),
            (tuple(inputs.values()),),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=[({0: torch.export.Dim.DYNAMIC},) * len(inputs)],
            verbose=False,
        )
        assert program is not None
        for node in program.model.graph:
            node.metadata_props.clear()  # stack traces, with this machine's paths
        program.model.metadata_props.update(
            version=version.id, targets=",".join(version.metadata.task.get("targets", outputs))
        )
        draft.write_bytes(program.model_proto.SerializeToString())
