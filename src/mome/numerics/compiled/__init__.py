"""Compiled CPU kernels that give the same bits as the tensor kernels in `dispatch`, but faster.

`loops/` holds the source that numba compiles, and `cache.py` compiles and loads it. The other
modules check a kernel's tensors and pass their addresses to the loops.
"""
