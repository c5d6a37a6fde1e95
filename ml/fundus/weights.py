"""Linear weights, as `python -m benchmarks.framing_weights` prints them.

They are fitted to the photographs of half of GRAPE's patients, and to where its authors cropped them (Huang et al.,
Sci Data 2023, doi:10.1038/s41597-023-02424-4).
"""

import numpy as np

# fmt: off
# From `disc.cues` to the log odds of a disc.
DISC = np.array([
     4.155,  1.439,  2.065,  2.610,  2.460,  2.219, -0.861,  3.642,  3.162, -2.387,
])

# From `disc.lopsidedness` to a step, in crops. A row for each map, and a column for each ring.
CENTRING = np.array([
    -0.001,  0.009,  0.023,  0.031,  0.029, -0.019, -0.035,
     0.009, -0.000,  0.011,  0.004,  0.002,  0.027,  0.035,
    -0.012, -0.014, -0.005, -0.004,  0.013,  0.014,  0.036,
     0.005, -0.005, -0.008,  0.020, -0.002,  0.001,  0.051,
])

# From `disc.ring_profile` to the logarithm of the crop's growth. Likewise, and then the constant.
MEASURING = np.array([
     0.045,  0.004,  0.232,  0.317,  0.116,  0.034, -0.080,
    -0.150, -0.002, -0.062, -0.040, -0.064,  0.102,  0.181,
     0.059,  0.004,  0.041,  0.053, -0.009,  0.010,  0.114,
    -0.091, -0.158, -0.080, -0.123, -0.093,  0.069,  0.263,
     0.083,
])

# From `laterality.cues` to the log odds of a right eye. The macula; then a row for each cue and a column for each ring.
RIGHT_EYE = np.array([
     1.928,
    -1.238, -1.461, -2.634, -2.498,
     1.782,  0.486, -1.202, -2.515,
     2.099,  0.669, -0.678, -1.104,
])
# fmt: on
