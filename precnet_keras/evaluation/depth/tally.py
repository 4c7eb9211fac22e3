"""Running means of named measures."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping


class Tally:
    """For each row, the mean of each measure over the frames that had one."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._sums: dict[str, dict[str, float]] = {}

    def add(self, row: str, measures: Mapping[str, float]) -> None:
        """Count one frame, unless it has no measures."""
        if measures:
            self.counts[row] += 1
            sums = self._sums.setdefault(row, defaultdict(float))
            for name, value in measures.items():
                sums[name] += value

    def means(self) -> dict[str, dict[str, float]]:
        """Rows in the order of their first frames. A measure that was ever NaN is left out."""
        return {
            row: {name: total / self.counts[row] for name, total in sums.items() if not math.isnan(total)}
            for row, sums in self._sums.items()
        }
