"""Loads and stores in LLVM's text: a method for each way in which the lanes' addresses can lie.

Each moves `count` words a lane. It stores the given words, or else loads and gives them. No mask means all lanes.
"""

from swirlforge.compiler.llvm_text import Text, Typed, typed

_RUNS_AHEAD = 4
_ALIGN = typed("i32", 0, 4)


class Accesses:
    def __init__(self, text: Text, lanes: int) -> None:
        self._text, self._lanes = text, lanes
        self._zeros = typed("i32", lanes, "zeroinitializer")

    def uniform(self, start: Typed, count: int, words: list[Typed], condition: Typed | None) -> list[Typed]:
        """All lanes have one address, and the words and the condition are scalars."""
        text = self._text
        if condition is not None:
            start = text.select(condition, start, self._spare(count, blank=True))
        places = [text.offset(start, "i32", w) for w in range(count)]
        text.lines += [f"store {word}, {place}" for word, place in zip(words, places, strict=False)]
        return [] if words else [text.assign("i32", 0, f"load i32, {place}") for place in places]

    def by_word(self, start: Typed, count: int, words: list[Typed], mask: Typed | None) -> list[Typed]:
        """Word w of all lanes is one vector. All of them can be read."""
        return self._vectors(self._places(start, count), words, [mask if words else None] * count)

    def adjacent(
        self, start: Typed, count: int, words: list[Typed], mask: Typed | None, *, may_be_idle: bool, streams: bool
    ) -> list[Typed]:
        """The lanes' runs follow one another. If it `streams`, later workers or rounds go on from their end."""
        text, lanes = self._text, self._lanes
        if mask is not None and may_be_idle and not words:
            # A masked load takes hundreds of cycles if its page is not mapped, even with no lane active.
            start = text.select(text.any(mask), start, self._spare(count * lanes, blank=False))
        places = self._places(start, count)
        # A core cannot follow as many streams by itself as a table has columns.
        for place in places if streams else ():
            text.prefetch(text.offset(place, "i32", _RUNS_AHEAD * count * lanes), to_write=bool(words))
        owners = [[(w * lanes + i) // count for i in range(lanes)] for w in range(count)]
        masks = [None if mask is None else text.shuffle(mask, mask, pattern) for pattern in owners]
        if words:
            return self._vectors(places, text.interleave(words), masks)
        return text.deinterleave(self._vectors(places, [], masks))

    def scattered(self, starts: Typed, count: int, words: list[Typed], mask: Typed | None) -> list[Typed]:
        """Each lane has an address of its own."""
        if count >= 4:
            return self._run_by_run(starts, count, words, mask)
        text, lanes, loaded = self._text, self._lanes, []
        mask = typed("i1", lanes, "splat (i1 1)") if mask is None else mask
        for w in range(count):
            places = text.offset(starts, "i32", w)
            if words:
                name = f"masked.scatter.{{}}.v{lanes}p0"
                text.intrinsic(name, None, words[w], places, _ALIGN, mask, overload=self._zeros)
            else:
                name, arguments = f"masked.gather.{{}}.v{lanes}p0", (places, _ALIGN, mask, self._zeros)
                loaded.append(text.intrinsic(name, ("i32", lanes), *arguments, overload=self._zeros))
        return loaded

    def _run_by_run(self, starts: Typed, count: int, words: list[Typed], mask: Typed | None) -> list[Typed]:
        """A transposition in registers is far faster than a scatter or a gather for each word."""
        text, lanes, size = self._text, self._lanes, min(count, self._lanes)
        if mask is not None:
            starts = text.select(mask, starts, text.splat(self._spare(count, blank=True), lanes))
        places = [text.assign("ptr", 0, f"extractelement {starts}, i32 {lane}") for lane in range(lanes)]
        pieces = [text.offset(place, "i32", word) for place in places for word in range(0, count, size)]
        if not words:
            runs = [text.assign("i32", size, f"load <{size} x i32>, {piece}, align 4") for piece in pieces]
            while runs[0].length < lanes:
                runs = [text.shuffle(a, b, range(2 * a.length)) for a, b in zip(runs[::2], runs[1::2], strict=True)]
            return text.deinterleave(runs)
        runs = [text.shuffle(v, v, range(w, w + size)) for v in text.interleave(words) for w in range(0, lanes, size)]
        text.lines += [f"store {run}, {piece}, align 4" for run, piece in zip(runs, pieces, strict=True)]
        return []

    def _places(self, start: Typed, count: int) -> list[Typed]:
        return [self._text.offset(start, "i32", w * self._lanes) for w in range(count)]

    def _vectors(self, places: list[Typed], vectors: list[Typed], masks: list[Typed | None]) -> list[Typed]:
        text, lanes, zeros, loaded = self._text, self._lanes, self._zeros, []
        for w, (place, mask) in enumerate(zip(places, masks, strict=True)):
            if vectors and mask is None:
                text.lines.append(f"store {vectors[w]}, {place}, align 4")
            elif vectors and mask is not None:
                text.intrinsic("masked.store.{}.p0", None, vectors[w], place, _ALIGN, mask, overload=zeros)
            elif mask is None:
                loaded.append(text.assign("i32", lanes, f"load {zeros.type}, {place}, align 4"))
            else:
                name = "masked.load.{}.p0"
                loaded.append(text.intrinsic(name, ("i32", lanes), place, _ALIGN, mask, zeros, overload=zeros))
        return loaded

    def _spare(self, words: int, *, blank: bool) -> Typed:
        """Where a masked access goes, which spares a branch."""
        spare = typed("ptr", 0, self._text.fresh("%spare"))
        self._text.allocas.append(f"{spare.name} = alloca [{words} x i32]")
        if blank:
            self._text.allocas.append(f"store [{words} x i32] zeroinitializer, {spare}")
        return spare
