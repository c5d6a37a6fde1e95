from dataclasses import replace

import pytest

from arcuate.ml.field import recipes
from arcuate.ml.field.data import FieldData
from arcuate.ml.field.plan import FIELD_PLANS
from arcuate.ml.training import sweep
from tests.ml.field.support import MODELS, simulated_pairs


@pytest.fixture(scope="package")
def data():
    return FieldData(train=simulated_pairs(500, seed=0), validation=simulated_pairs(150, seed=1), train_patients=500)


@pytest.fixture(scope="package")
def fitted(data):
    plan = replace(FIELD_PLANS["quick"], max_epochs=5, grid=(0.01, 0.99), variant_epochs=1, tuned_effort=0.3)
    return recipes.fit(MODELS, data, plan, sweep.trainer(sweep.LocalWorkers(data), {}))
