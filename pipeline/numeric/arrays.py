"""Array types. `jit.kernel` compiles a function for exactly the types that it is annotated with."""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

Array = NDArray[Any]
Sparse: TypeAlias = sp.csr_array  # noqa: UP040 (a `type` alias cannot be called)

# In a kernel's signature these mean C-contiguous arrays: the suffix 2 for two dimensions, else one.
Mask = NDArray[np.bool_]
I8 = NDArray[np.int8]
I32 = NDArray[np.int32]
I64 = NDArray[np.int64]
F32 = NDArray[np.float32]
F64 = NDArray[np.float64]
I32x2 = NDArray[np.int32]
F32x2 = NDArray[np.float32]
F64x2 = NDArray[np.float64]
