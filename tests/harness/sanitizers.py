"""The environments that a build with sanitizers needs. They do no harm to any other."""

import os
import re
import subprocess

from harness.tree import Tree

# A report must not pass for an ordinary error, whose status is 1.
# In a host that is started without `preloaded`, libtile's sanitizer comes late.
OPTIONS = "exitcode=99:allocator_may_return_null=1:verify_asan_link_order=0"


def runtimes() -> list[str]:
    needed = subprocess.run(["ldd", Tree.from_environment().library], capture_output=True, text=True).stdout
    return re.findall(r"(\S+/lib[at]san\.so\S*)", needed)


def preloaded() -> dict[str, str]:
    """For Python and other hosts with no sanitizer of their own: it must come first, to replace malloc."""
    preload = " ".join(runtimes())
    return {"LD_PRELOAD": preload, "ASAN_OPTIONS": f"{OPTIONS}:detect_leaks=0"} if preload else {}


def prepare_for_programs() -> None:
    """Ours bring their sanitizer with them, and are checked for leaks. Others, such as nvcc, crash under it."""
    if runtimes():
        os.environ.pop("LD_PRELOAD", None)
    os.environ |= {"ASAN_OPTIONS": OPTIONS, "UBSAN_OPTIONS": "exitcode=99:print_stacktrace=1"}
