"""Puts CPU time and GPU time on one scale. Its SQL is over the columns of `cost.priced`, or over `SUMS` of them."""

from dataclasses import dataclass
from typing import Literal

from failcast.analysis.cost import costs, sized
from failcast.config import Prices
from failcast.engine.sql import lit
from failcast.trace.trace import Trace, per_trace

Basis = Literal["money", "billing", "share", "count"]

SUMS = "sum(compute) as compute, sum(gpu_hours) as gpu_hours, sum(billed) as billed"


@dataclass(frozen=True)
class Scale:
    basis: Basis
    """The site's prices, else the scheduler's billing, else the larger of the shares of all CPU and all GPU time."""
    weight: str
    money: str = "cast(null as double)"
    currency: str | None = None


@per_trace
def scale(trace: Trace, prices: Prices | None = None) -> Scale:
    whole = trace.row(f"select {SUMS}, sum(case when lost then unbilled end) as unbilled from {costs(trace)}")
    if prices:
        rates = {"compute": prices.cpu_hour if sized(trace) else 0, "gpu_hours": prices.gpu_hour}
        if terms := [
            f"coalesce({name}, 0) * {lit(float(rate))}" for name, rate in rates.items() if rate and whole[name]
        ]:
            money = f"({' + '.join(terms)})"
            return Scale("money", money, money, prices.currency)
    if whole["billed"] and not whole["unbilled"]:
        return Scale("billing", "coalesce(billed, 0)")
    if shares := [
        f"coalesce({name}, 0) / {lit(float(whole[name]))}" for name in ("compute", "gpu_hours") if whole[name]
    ]:
        return Scale("share", f"greatest(0, {', '.join(shares)})")
    return Scale("count", "attempts")
