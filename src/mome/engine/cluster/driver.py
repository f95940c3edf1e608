"""Lists the GPUs as CUDA sees them: in its order, without hidden ones, and with MIG slices.

It runs as a script, because the driver reads `CUDA_VISIBLE_DEVICES` only once in a process. Asking
torch instead would take seconds.
"""

import ctypes
import json
import sys
from uuid import UUID

_NO_DEVICE = 100
_MULTIPROCESSORS, _MAJOR = 16, 75  # These are values of CUdevice_attribute.


def listing(cuda: ctypes.CDLL) -> list[tuple[str, str, int]]:
    """Return each GPU's UUID, its kind, and the major number of its compute capability."""

    def call(function: str, *arguments: object) -> None:
        if status := getattr(cuda, function)(*arguments):
            sys.exit(f"the NVIDIA driver fails in {function}, with error {status}")

    def number(function: str, *arguments: int) -> int:
        call(function, ctypes.pointer(result := ctypes.c_int()), *arguments)
        return result.value

    if cuda.cuInit(0) == _NO_DEVICE:
        return []
    call("cuInit", 0)
    gpus = []
    for index in range(number("cuDeviceGetCount")):
        gpu = number("cuDeviceGet", index)
        call("cuDeviceGetName", name := ctypes.create_string_buffer(256), len(name), gpu)
        call("cuDeviceGetUuid_v2", uuid := ctypes.create_string_buffer(16), gpu)
        size, major = (
            number("cuDeviceGetAttribute", key, gpu) for key in (_MULTIPROCESSORS, _MAJOR)
        )
        # Kernels split their sums among the multiprocessors, so their number changes the bytes.
        kind = f"{name.value.decode()}, {size} multiprocessors"
        gpus.append((f"GPU-{UUID(bytes=uuid.raw)}", kind, major))
    return gpus


if __name__ == "__main__":
    print(json.dumps(listing(ctypes.CDLL(sys.argv[1]))))
