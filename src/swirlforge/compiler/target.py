"""The machines that kernels are compiled for."""

from dataclasses import dataclass

WARP_LANES = 32
CPU_LANES = 16
"""One AVX-512 register. LLVM splits it into two for AVX2 and four for NEON, which keeps more products in flight."""


@dataclass(frozen=True)
class Target:
    arch: str
    """`sm_90` and the like for a GPU, an LLVM triple for a CPU."""
    features: str = ""
    """A CPU's LLVM feature list."""
    fast_f64: bool = False
    """Whether f64 runs as fast as 32-bit products do, and beside them. Data-centre GPUs only."""
    driver: int = 0
    """The version of a GPU's driver. No code depends on it, but a kernel is traced anew for each."""

    @property
    def is_gpu(self) -> bool:
        return self.arch.startswith("sm_")

    def has(self, feature: str) -> bool:
        """A CPU's feature, by LLVM's name."""
        return f"+{feature}" in self.features.split(",")

    @property
    def overlaps_launches(self) -> bool:
        """Whether the GPU has programmatic dependent launch, which hides most of the gap between two kernels."""
        return self.is_gpu and int(self.arch.removeprefix("sm_")) >= 90

    @property
    def warp_lanes(self) -> int:
        """How many lanes run in lockstep and can exchange values without memory."""
        return WARP_LANES if self.is_gpu else CPU_LANES
