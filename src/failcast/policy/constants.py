"""The figures by which policies decide, each group with its origin. docs/research explains them."""

import math

from failcast.engine.sql import SECOND

_HOUR = 3600

# The recommendation. Set by hand.

TOLERATED_HARM = 0.01
"""The share of the tasks that a rule holds which may be ones that would have finished."""

WORTH_IT = 0.01
"""The share of the failed compute, or of the failures, that a policy must save to be worth adopting."""

NEARLY = 0.95
"""A cap that saves this much of what the recogniser does is preferred, since it needs no service."""

FEW_TASKS = 20
"""A share of fewer tasks is no evidence."""

CAUTIOUS_CAP = 3
"""A lower cap is not recommended on the evidence of few tasks."""

FEWEST_JOBS = 3
"""So many failed jobs speak against a program, or against retrying an exit code."""

CLEAR_GAIN = 2.0
"""The standard errors by which something fitted to a site must beat the plain alternative."""

# The scorecard, whose weights are fitted. Its form and threshold were chosen on held-out folds of `day1` and `storm`.

LOOP_LOG_ODDS = -math.log(2)
"""A task is held from a chance of one in three. Most of the others never have a good run either."""

LONG_WASTE = 1800
"""A task whose further failures run for so many seconds is worth a hold, however few they are."""

MOST_TASKS_FITTED, MOST_CASES = 50, 100_000
"""Of one job; and the failures of all."""

FITTING_STEPS = 200

PERIODS, PROGRAM_GROUPS = 4, 5
"""The folds of its validation."""

# The rest of the recogniser. Set by hand, with `day1` and `storm` in view.

CHEAP_SECONDS = 300
"""Until a task's failed retries have run for so long, another try is a cheap proof."""

SAME_EXIT_FAILURES = 5
"""So many failures with one exit code are a loop, whatever the scorecard says."""

RESUBMISSIONS = 7
"""The failed jobs of a program that raise an alarm. Each likeness to the one before counts as half a job more."""

FEWEST_REPEATERS = 3
"""So many siblings must have failed twice for a loop to be their job's."""

CROWD = 10
"""The fewest failed tasks that can make a job's failure a mass one."""

FEW = 0.1
"""The share of survivors, or of recoveries, that a doomed job may have."""

DOUBTED_FAILURES = 5
"""A node that is not shown to be to blame, or a changing exit code, excuses no more failures than this."""

BRIEF_OUTAGE = _HOUR // 2 * SECOND
"""For so long, an outage keeps a loop from being held."""

HEALTHY_SECONDS = 6 * _HOUR
"""A run this long got past whatever stopped the short ones before it."""

IDLE = 6 * _HOUR * SECOND
"""After this long, a job's successes are forgotten."""

# Cloning. Set by hand, with the three periods of `day1` in docs/research/cloning.md in view.

COLD_RISK = 0.05
"""The risk of all work, where there is no model."""

UNKNOWN_SIZE = 1.0
"""The budget must weigh an attempt that names no CPUs as it starts. Its cost is a matter for `analysis.cost`."""

PRIOR_JOBS = 20
"""A kind of work is taken to have had so many more jobs, at the usual risk."""

CLONE_ROWS, FEWEST_RESCUES = 40_000, 100
"""The predictor learns from about so many starts, if clones would have rescued so many of them."""

CLONE_TREES = 40
CLONE_XGBOOST = {
    "objective": "binary:logistic",
    "max_depth": 4,
    "eta": 0.15,
    "reg_lambda": 5,
    "max_bin": 64,
    "nthread": 1,
}

CLONE_VALIDATION_SHARE, CLONE_BUDGETS = 0.3, (0.01, 0.02, 0.05)
"""It is set beside the rates on this last part of them, over these budgets."""

PRIOR_ENDINGS = 10
"""A new job is taken to have had so many endings, of which half were successes."""

LEAST_SUCCESS, LEAST_RISK = 0.25, 0.001
"""Below either, no clone is offered."""

SECOND_LOOK = 1.5
"""A job's running attempts are offered again whenever its chance of success has grown by this factor."""

PLANNED = 0.8
"""The part of the budget that sets the going worth. The rest is a reserve for bursts of good offers."""

LEAST_LIFE = _HOUR
"""A clone is expected to run for as long as work does on average, and for at least these seconds."""

PRIOR_LIVES, BRIEFEST = 3, 0.25
"""That counts as so many endings against those of like offers, which can shorten it to no less than this part."""
