"""Notices when labels turn out worse than the calibration expects."""

from math import log

_ALARM = 7.0


class DriftWatch:
    """CUSUM tests for a mild and for a gross rise in the odds of a wrong hit."""

    def __init__(self) -> None:
        self._sums = {3.0: (0.0, 0), 20.0: (0.0, 0)}

    @property
    def suspicion(self) -> float:
        """0 while all is as expected; 1 at the alarm."""
        return max(total for total, _ in self._sums.values()) / _ALARM

    def add(self, at: int, expected: float, wrong: bool) -> int | None:
        """Takes one label. On an alarm, returns the time at which the change most likely began."""
        for rise, (total, began) in self._sums.items():
            evidence = wrong * log(rise) - log(1 + (rise - 1) * expected)
            self._sums[rise] = max(0.0, total + evidence), began if total else at
        total, began = max(self._sums.values())
        if total < _ALARM:
            return None
        self._sums = dict.fromkeys(self._sums, (0.0, 0))
        return began
