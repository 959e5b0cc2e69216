# The rest of this file is written by tools/make_stubs.py.
from typing_extensions import disjoint_base

@disjoint_base
class FusionGroup: ...
