"""The devices that tests run on, and how lists of them are spelt."""

import ctypes
import functools
import os
from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True)
class Place:
    """A device, and which code it runs."""

    kind: str
    target: str

    def __str__(self) -> str:
        return self.kind if self.kind == self.target else f"{self.kind}:{self.target}"

    def is_among(self, names: Collection[str]) -> bool:
        return not {str(self), self.kind, self.target}.isdisjoint(names)

    def options(self) -> list[str]:
        """How tilerun is told to run here."""
        return ["--device", self.kind] + ([] if self.kind == "cpu" else ["--target", self.target])

    def why_absent(self) -> str | None:
        if self.kind != "cuda":
            return None
        capability = gpu_capability()
        if capability is None:
            return "there is no GPU"
        if capability < (8, 0) or (self.target.startswith("sm_90") and capability != (9, 0)):
            return f"this GPU cannot run {self.target}"
        return None


HOST = Place("host", "host")
PLACES = [Place("cpu", "cpu")] + [Place(kind, target) for kind in ("emu", "cuda") for target in ("sm_80", "sm_90a")]
# These run only where a test, or --devices, names their target.
OTHER_PLACES = [Place("emu", f"sm_{sm}") for sm in (86, 89, 90, 100, "100a", 120, "120a")] + [Place("cuda", "sm_90")]


def places(named: Collection[str] = ()) -> list[Place]:
    names = {*named, *os.environ.get("TILE_TEST_DEVICES", "").split()} - {"emu", "cuda"}
    return PLACES + [place for place in OTHER_PLACES if place.is_among(names)]


def parse_devices(text: str) -> list[str]:
    names = text.replace(",", " ").split()
    for name in names:
        if not any(place.is_among([name]) for place in [HOST, *PLACES, *OTHER_PLACES]):
            raise ValueError(f"no device is called {name!r}")
    return names


@functools.cache
def gpu_capability() -> tuple[int, int] | None:
    """Asks the driver itself, so that a fault in libtile cannot pass for a missing GPU."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    major, minor = ctypes.c_int(), ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceComputeCapability(ctypes.byref(major), ctypes.byref(minor), 0):
        return None
    return major.value, minor.value
