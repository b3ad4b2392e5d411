"""The errors that a user is meant to read."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class FailcastError(Exception):
    """Something that the user can put right. The message is one line: the place, the problem and the remedy."""


class InputError(FailcastError):
    """A fault in an input file. Whoever opened the file puts its name in front."""

    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(problem if line is None else f"line {line}: {problem}")


class BadCompression(InputError):
    def __init__(self) -> None:
        super().__init__("the compressed data is cut short or corrupt: copy or download the file again")


class Conflict(FailcastError):
    """Logs that cannot be one history, or of which it cannot be told whether they hold the same jobs."""


class Damaged(FailcastError):
    """A store with a file that is missing, or not as it was written."""

    def __init__(self, store: object, file: str) -> None:
        super().__init__(f"{store}: {file} is damaged or missing: run `failcast store repair {store}`")


class Unreachable(FailcastError):
    """The scheduler did not answer. What was asked of it may or may not have happened."""


class Refused(FailcastError):
    """The scheduler will not do this, or it is not safe or not possible for this job."""


@contextmanager
def in_file(name: str, *others: type[Exception]) -> Iterator[None]:
    """Puts the file's name in front of an `InputError`, or of one of the `others`."""
    kinds: tuple[type[Exception], ...] = (InputError, *others)
    try:
        yield
    except kinds as error:
        raise FailcastError(f"{name}: {error}") from error


def unknown(option: str, word: str, choices: Iterable[str], hint: str | None = None) -> FailcastError:
    """For a word that is none of the choices. They are listed, unless there is a `hint` to give instead."""
    spellings = {choice.lower(): choice for choice in choices}
    near = [spellings[match] for match in difflib.get_close_matches(word.lower(), spellings, n=1)]
    remedy = hint or f"choose from {', '.join(spellings.values())}"
    return FailcastError(f"{option} {word} is unknown{f' (did you mean {near[0]}?)' if near else ''}: {remedy}")
