"""Reading a study's published tables."""

import pandas as pd

from tests.support import published


def joined(site, table, study, model):
    predictions, pairs = (pd.DataFrame(published(site, name)) for name in (table, f"{study}_pairs"))
    return predictions[predictions.model == model].merge(pairs, on="pair_id", suffixes=("_predicted", ""))


def row_of(site, table, **where):
    (row,) = [row for row in published(site, table) if all(row[name] == value for name, value in where.items())]
    return row
