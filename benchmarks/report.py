"""The results as Markdown tables."""

import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from benchmarks.provers import PHASES, VARIANTS, Timing
from benchmarks.results import Result

_MISSING = "–"


def markdown(setting: dict[str, Any], results: list[Result]) -> str:
    shrunk = f" Segments are cut down by 2^{setting['shrink']}." if setting["shrink"] else ""
    earlier = " OpenVM's times are from an earlier run." if setting["peer_from_earlier_run"] else ""
    jobs = [result for result in results if result.ours or result.peer]
    floors = _floors(jobs) if setting["device"] == "cuda" else ""
    sections = [
        f"On {setting['hardware']}.{shrunk}{earlier}",
        _totals([result for result in jobs if result.counts], "One proof", with_mean=True),
        _totals([result for result in jobs if not result.counts], "Apart from the mean", with_mean=False),
        *((_phases(jobs), floors, _memory(jobs), _beside(jobs)) if jobs else ()),
        _streams(results),
        *_failures(results),
    ]
    return "\n\n".join(section for section in sections if section)


def total(timing: Timing | None) -> str:
    """The median in milliseconds, then the fastest and slowest proofs."""
    if timing is None:
        return _MISSING
    return f"{_ms(timing.seconds)} ({_ms(min(timing.runs))} to {_ms(max(timing.runs))})"


def _ms(seconds: float | None) -> str:
    return _MISSING if seconds is None else f"{seconds * 1e3:.{1 if seconds < 1 else 0}f}"


def _gib(size: int | None) -> str:
    return _MISSING if size is None else f"{size / (1 << 30):.2f}"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def _pair(result: Result, cell: Callable[[Timing], str]) -> str:
    return " / ".join(cell(timing) if timing else _MISSING for timing in (result.ours, result.peer))


def _times(ratio: float | None) -> str:
    return _MISSING if ratio is None else f"{ratio:.2f}x"


def _variants(results: list[Result]) -> dict[str, str]:
    return {variant: title for variant, title in VARIANTS.items() if any(variant in r.variants for r in results)}


def _versions(result: Result, variants: Iterable[str]) -> list[Timing | None]:
    return [result.ours, *map(result.variants.get, variants)]


def _totals(results: list[Result], title: str, with_mean: bool) -> str:
    if not results:
        return ""
    variants = _variants(results)
    header = ["job", "OpenVM", *(cell for name in ("swirlforge", *variants.values()) for cell in (name, "speed"))]
    rows = [
        [r.job, total(r.peer), *(cell for t in _versions(r, variants) for cell in (total(t), _times(r.speed(t))))]
        for r in results
    ]
    if with_mean:
        columns = zip(*([r.speed(timing) for timing in _versions(r, variants)] for r in results), strict=True)
        rows.append(["**geometric mean**", "", *(cell for column in columns for cell in ("", _mean(column)))])
    return f"{title}, in ms: median (fastest to slowest).\n\n{_table(header, rows)}"


def _mean(column: Sequence[float | None]) -> str:
    speeds = [speed for speed in column if speed]
    return f"**{statistics.geometric_mean(speeds):.2f}x** of {len(speeds)} jobs" if speeds else _MISSING


def _against(ours: float | None, other: float | None, ratio: Callable[[float, float], float]) -> str:
    return f"{_ms(ours)} / {_ms(other)}" + (f" ({ratio(ours, other):.1f}x)" if ours and other else "")


def _phases(results: list[Result]) -> str:
    def cell(result: Result, phase: str) -> str:
        ours, peer = (timing.phases.get(phase) if timing else None for timing in (result.ours, result.peer))
        return _against(ours, peer, lambda ours, peer: peer / ours)

    rows = [[result.job, *(cell(result, phase) for phase in PHASES)] for result in results]
    return f"By phase, in ms: swirlforge / OpenVM (speed).\n\n{_table(['job', *PHASES], rows)}"


def _floors(results: list[Result]) -> str:
    def row(job: str, ours: Timing, floors: list[float]) -> list[str]:
        pairs = zip([*(ours.phases.get(phase) for phase in PHASES), ours.seconds], [*floors, sum(floors)], strict=True)
        return [job, *(_against(spent, floor, lambda spent, floor: spent / floor) for spent, floor in pairs)]

    rows = [row(r.job, r.ours, [r.work[phase].floor for phase in PHASES]) for r in results if r.ours and r.work]
    title = "By phase, in ms: swirlforge / the floor on an H100 (times the floor)."
    return f"{title}\n\n{_table(['job', *PHASES, 'total'], rows)}" if rows else ""


def _memory(results: list[Result]) -> str:
    def row(result: Result) -> list[str]:
        peer = [result.peer.peak_bytes, result.peer.stock_peak_bytes] if result.peer else [None, None]
        return [result.job, *map(_gib, [*peer, *(t.peak_bytes if t else None for t in _versions(result, variants))])]

    variants = _variants(results)
    header = ["job", "OpenVM tuned", "OpenVM as shipped", "swirlforge", *variants.values()]
    return f"Peak memory, in GiB.\n\n{_table(header, [row(result) for result in results])}"


def _streams(results: list[Result]) -> str:
    def row(job: str, rates: dict[str, float]) -> list[str]:
        one, two, ours, from_host = map(rates.get, ("one_stream", "two_streams", "on_device", "from_host"))
        cells = [f"{rate:.2f}" if rate else _MISSING for rate in (one, two, ours, from_host)]
        return [job, *cells[:3], _times(ours / max(one, two) if ours and one and two else None), cells[3]]

    header = ["segments", "OpenVM, one stream", "OpenVM, two", "swirlforge", "speed", "swirlforge from host arrays"]
    rows = [row(result.job, result.rates) for result in results if result.rates]
    return f"Proofs a second.\n\n{_table(header, rows)}" if rows else ""


def _beside(results: list[Result]) -> str:
    def row(result: Result) -> list[str]:
        ours = result.ours
        return [
            result.job,
            _pair(result, lambda timing: _ms(timing.upload_seconds)),
            _pair(result, lambda timing: _ms(timing.first_seconds)),
            _ms(ours.cold_seconds if ours else None),
            _ms(ours.grinding_seconds if ours else None),
        ]

    header = ["job", "upload, ms", "first proof, ms", "ours with an empty cache, ms", "our grinding, ms"]
    return f"Beside the time: swirlforge / OpenVM.\n\n{_table(header, [row(result) for result in results])}"


def _failures(results: list[Result]) -> Iterator[str]:
    for result in results:
        for error in result.errors:
            yield f"**{result.job} failed:** {error.splitlines()[-1]}"
