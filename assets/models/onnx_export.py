"""A model as one ONNX file, with its scaling inside the graph."""

import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.files import replacing
from arcuate.assets.models.versions import Version
from arcuate.ml.geometry import circle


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

    from arcuate.assets.ingest.readers.views import VIEW_PX

    if version.study == "field":
        inputs = {"rnfl_um": torch.full((3, circle.POINTS), 90.0), "age_years": torch.full((3,), 60.0)}
        outputs = ["td_db", "md_db"]
    else:
        inputs = {
            "views": torch.zeros(3, VIEW_PX, VIEW_PX, 3, dtype=torch.uint8),
            "is_left": torch.zeros(3, dtype=torch.bool),
        }
        outputs = ["thickness_um"]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), replacing(path) as draft:
        program = torch.onnx.export(
            version.net(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}] * 2,
            verbose=False,
        )
        assert program is not None
        for node in program.model.graph:
            node.metadata_props.clear()  # stack traces, with this machine's paths
        program.model.metadata_props.update(
            version=version.id, targets=",".join(version.about["task"].get("targets", outputs))
        )
        draft.write_bytes(program.model_proto.SerializeToString())
