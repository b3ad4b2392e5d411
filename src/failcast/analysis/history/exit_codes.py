"""What an exit code in a log may have been."""

from failcast.sources.profile import profile_of
from failcast.trace.trace import Trace

TELLING_SIGNALS = (4, 6, 7, 8, 9, 11, 15)

_COMMON = (255, *(128 + signal for signal in TELLING_SIGNALS))
"""A shell reports a command that died of a signal as 128 more than its number."""


def likely_codes(trace: Trace, code: int) -> tuple[int, ...]:
    """The code, and any common one that the scheduler prints in the same way."""
    others = [other for other in profile_of(trace.source).exit_codes(code) if other != code and other in _COMMON]
    return (code, *others) if others and not trace.shows("exit_code >= 128") else (code,)
