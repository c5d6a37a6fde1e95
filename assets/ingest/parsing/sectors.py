"""Which layout of sectors each RNFL scan has: the classic circle's, or the Glaucoma Module's (GMPE).

Both cut the circle into six sectors with the same names, but at other angles, so their means cannot be compared.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.core.schema import TEXT
from arcuate.ml.geometry import circle

MIN_FITTING_SHARE = 0.8
MIN_AGREEING_SHARE = 0.9


def layouts_of(said: pa.Array, means_um: dict[str, np.ndarray], setting: str | None) -> pa.Array:
    """What the scan says, else what its global mean tells, else the setting, else what its file's others have."""
    told = pc.coalesce(said, _told_by_global_mean(means_um))
    gmpe_share = pc.mean(pc.equal(told, "gmpe")).as_py() or 0.0
    return told.fill_null(setting or ("gmpe" if gmpe_share >= MIN_AGREEING_SHARE else "classic"))


def _told_by_global_mean(means_um: dict[str, np.ndarray]) -> pa.Array:
    """The device weights each sector by its angle, so its global mean may fit one layout and not the other."""
    sectors_um = np.column_stack([means_um[name] for name in circle.SECTORS])
    global_um = means_um["global"]
    # Both sides were rounded: to whole microns, or else to a decimal or finer.
    tolerance_um = np.where(global_um % 1 == 0, 0.5, 0.1) + np.where((sectors_um % 1 == 0).all(1), 0.5, 0.1)
    fits_classic, fits_gmpe = (
        abs(sectors_um @ circle.sector_weights(layout) - global_um) <= tolerance_um for layout in ("classic", "gmpe")
    )
    judged = np.count_nonzero(~np.isnan(sectors_um.sum(1) + global_um))
    fitting = np.count_nonzero(fits_classic | fits_gmpe)
    if fitting < MIN_FITTING_SHARE * judged:  # the global mean was made some other way
        return pa.nulls(len(global_um), TEXT)
    return pa.array(np.where(fits_gmpe, "gmpe", "classic").tolist(), TEXT, mask=fits_classic == fits_gmpe)
