from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.memory.dtypes import dtype

def result_type(tensor: Tensor | complex, other: Tensor | complex) -> dtype: ...
