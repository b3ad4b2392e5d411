from concurrent.futures import CancelledError
from contextlib import closing

import pytest

from failcast import words
from failcast.engine.beside import beside
from failcast.engine.duck import DuckEngine


def test_the_work_keeps_the_callers_time_zone():
    with words.in_zone("Europe/Oslo"), beside(words.zone) as result:
        assert result() == "Europe/Oslo"


def test_the_work_ends_when_the_caller_is_interrupted():
    def endless():
        while True:
            engine.fresh_name()

    with closing(DuckEngine()) as engine:
        with pytest.raises(KeyboardInterrupt), beside(endless) as result:
            raise KeyboardInterrupt
        with pytest.raises(CancelledError):
            result()
        assert engine.tuples(f"select * from {engine.view('select 7')}") == [(7,)]
