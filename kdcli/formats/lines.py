"""The lines of a long text, split a page at a time.

A million strings at once take half as long to make and free as their numbers take to parse.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

_PAGE = 1 << 15


class Lines(Sequence[str]):
    """Equal to text.split("\\n")."""

    def __init__(self, text: str) -> None:
        self._text = text
        # Where each page starts, in characters and in lines, and then where another would.
        self._starts, self._firsts = [0], [0]
        while (start := self._starts[-1]) <= len(text):
            stop = text.find("\n", start + _PAGE) + 1 or len(text) + 1
            codes = np.frombuffer(text[start : stop - 1].encode(), np.uint8)
            self._starts.append(stop)
            self._firsts.append(self._firsts[-1] + int(np.count_nonzero(codes == ord("\n"))) + 1)
        self._open: tuple[int, list[str]] = (-1, [])

    def _page(self, number: int) -> list[str]:
        if self._open[0] != number:
            start, stop = self._starts[number : number + 2]
            self._open = number, self._text[start : stop - 1].split("\n")
        return self._open[1]

    def between(self, start: int, stop: int) -> Iterator[str]:
        first = bisect_right(self._firsts, start) - 1
        lines = chain.from_iterable(map(self._page, range(first, len(self._starts) - 1)))
        return islice(lines, start - self._firsts[first], max(stop - self._firsts[first], 0))

    def __len__(self) -> int:
        return self._firsts[-1]

    def __iter__(self) -> Iterator[str]:
        return self.between(0, len(self))

    def __getitem__(self, index: Any) -> Any:
        at = range(len(self))[index]
        if isinstance(at, range):
            return list(self.between(at.start, at.stop))
        number = bisect_right(self._firsts, at) - 1
        return self._page(number)[at - self._firsts[number]]
