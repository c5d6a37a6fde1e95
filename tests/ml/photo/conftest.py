import pytest

from arcuate.ml.photo import recipes
from arcuate.ml.photo.data import PhotoData
from arcuate.ml.training import sweep
from tests.ml.photo.support import PLAN, rendered_photos


@pytest.fixture(scope="package")
def architectures():
    return {name: recipes.architecture_of(name, ["global", "t"], PLAN) for name in ("resnet34", "tuned")}


@pytest.fixture(scope="package")
def data(architectures):
    return PhotoData(
        train=rendered_photos(48, seed=0),
        validation=rendered_photos(12, seed=1),
        pretrained={
            name: recipes.pretrained(architecture, folder=None) for name, architecture in architectures.items()
        },
    )


@pytest.fixture(scope="package")
def fitted(architectures, data):
    return recipes.fit(architectures, PLAN, train_views=96, train=sweep.trainer(sweep.LocalWorkers(data), {}))
