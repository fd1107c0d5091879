"""Times and profiles as text."""

from collections.abc import Mapping

from swirlforge.prover.profile import Profile
from swirlforge.text import size


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.1f} ms"


def profile_lines(profile: Profile) -> list[str]:
    return [
        "",
        *_time_table("phase", profile.phases, {}),
        "",
        *_time_table("kernel", profile.kernels, profile.launches),
        "",
        f"peak memory: {size(profile.peak_bytes)}",
    ]


def _time_table(heading: str, seconds: Mapping[str, float], launches: Mapping[str, int]) -> list[str]:
    total, width = sum(seconds.values()), max(map(len, [heading, "total", *seconds]))
    launch_counts = {**launches, "total": sum(launches.values())}
    lines = [f"{heading:<{width}} {'ms':>10} {'share':>7}" + (f" {'launches':>9}" if launches else "")]
    for name, spent in {**seconds, "total": total}.items():
        line = f"{name:<{width}} {spent * 1e3:>10.3f} {spent / total:>7.1%}"
        lines.append(line + (f" {launch_counts[name]:>9}" if launches else ""))
    return lines
