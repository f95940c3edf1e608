import os
import platform
import subprocess
import sys

import pytest

FAULTS = """
import resource
from mome.numerics.allocator import keeping_freed_memory

def faults():
    for _ in range(3):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        block = b"1" * 100_000_000
        del block
    print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)

with keeping_freed_memory():
    faults()
faults()
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it tunes glibc's allocator")
def test_freed_memory_is_kept_only_inside_the_block_and_only_if_the_user_has_no_other_wish():
    def reused(**variables):
        printed = subprocess.check_output(
            [sys.executable, "-c", FAULTS], env=os.environ | variables
        )
        return [int(faults) < 10 for faults in printed.split()]

    assert reused() == [True, False]
    assert reused(MALLOC_MMAP_THRESHOLD_="1000000") == [False, False]
