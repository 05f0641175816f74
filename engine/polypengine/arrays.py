"""Names for the arrays that cross module borders."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Picture: TypeAlias = NDArray[np.uint8]
"""RGB, (height, width, 3)."""

Mask: TypeAlias = NDArray[np.bool_]
"""(height, width), true on the polyp."""

Floats: TypeAlias = NDArray[np.float32]
