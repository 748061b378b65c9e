"""Notices when labels turn out worse than the calibration expects."""

from math import log

# How much the odds of a wrong hit have risen, and the log-likelihood ratio that is taken as proof of it.
_ALARMS = {2.5: 8.0, 20.0: 12.0}


class DriftWatch:
    """CUSUM tests for a mild and for a gross change."""

    def __init__(self) -> None:
        self._tests = dict.fromkeys(_ALARMS, (0.0, 0))

    @property
    def suspicion(self) -> float:
        """0 while all is as expected; 1 at the alarm."""
        return max(self._tests.values())[0]

    def add(self, at: int, expected: float, wrong: bool) -> int | None:
        """Takes one label. On an alarm, returns the time at which the change most likely began."""
        for rise, (progress, began) in self._tests.items():
            evidence = wrong * log(rise) - log(1 + (rise - 1) * expected)
            self._tests[rise] = max(0.0, progress + evidence / _ALARMS[rise]), began if progress else at
        progress, began = max(self._tests.values())
        if progress < 1:
            return None
        self._tests = dict.fromkeys(_ALARMS, (0.0, 0))
        return began
