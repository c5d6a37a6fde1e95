import pytest
import torch
from safetensors.torch import save_file

from arcuate.ml.photo import backbones
from arcuate.ml.training.errors import TrainingError
from arcuate.ml.training.loop import weights_of
from tests.support import TINY_BACKBONE


def test_weights_come_from_a_named_folder_or_not_at_all(tmp_path):
    with pytest.raises(TrainingError, match="weights_folder lacks"):
        backbones.create(TINY_BACKBONE, 64, pretrained=True, folder=tmp_path)
    (tmp_path / f"{TINY_BACKBONE}.safetensors").write_text("not weights")
    with pytest.raises(TrainingError, match="could not be loaded"):
        backbones.create(TINY_BACKBONE, 64, pretrained=True, folder=tmp_path)
    own = weights_of(backbones.create(TINY_BACKBONE, 64))
    save_file(own, tmp_path / f"{TINY_BACKBONE}.safetensors")
    torch.testing.assert_close(weights_of(backbones.create(TINY_BACKBONE, 64, pretrained=True, folder=tmp_path)), own)
    with pytest.raises(TrainingError, match="no pretrained backbone"):
        backbones.create("resnet35", 64)
