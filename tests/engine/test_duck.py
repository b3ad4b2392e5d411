from contextlib import closing

import pytest

from failcast.engine.duck import DuckEngine


@pytest.mark.parametrize(("message", "raised"), [("Query interrupted", KeyboardInterrupt), ("other", RuntimeError)])
def test_a_signal_during_a_query_is_an_interrupt_and_no_fault(message, raised):
    with closing(DuckEngine()) as engine, pytest.raises(raised), engine._cursor():
        raise RuntimeError(message)


def test_rows_are_those_of_arrow():
    sql = "select sum(2) as whole, 1.5 as part, 2::decimal(9, 0) as round, make_timestamptz(5) as at, ['a', null] as l"
    with closing(DuckEngine()) as engine:
        assert repr(engine.rows(sql)) == repr(engine.query(sql).to_pylist())
