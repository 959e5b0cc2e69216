# The rest of this file is written by tools/make_stubs.py.
from typing import final

from pyautograd._C.dispatch.op import Op

@final
class Guard(Op): ...
