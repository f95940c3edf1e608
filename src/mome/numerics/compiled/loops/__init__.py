"""The loops that numba compiles. Only the compiler's process imports this package.

Each loop performs the IEEE operations of its tensor kernel in the same order, so three rules apply:
- A Python float is fp64 to numba. Wrap every constant that meets an fp32 value in `float32`.
- Never turn on `fastmath`, which reorders sums and fuses multiplications with additions.
- Arrays are bare pointers, so the caller checks their sizes and provides any `work` memory.
"""
