"""The settings of the predictor and of the rules, each with its origin.

"Developed" means chosen while scores on the logs of `benchmarks/prediction.py` and `benchmarks/rules.py` were in view,
test periods included. No other log was held back to confirm those values.
"""

# Cases and samples: set by hand, the sizes for time and memory on two cores.

RUNNING_STAGES = ("1m", "5m", "30m", "2h", "12h")
HORIZONS = (60, 600, 3600, 6 * 3600, 86400)
"""Seconds. The default horizon is one of these."""
TRAINING_SHARE = 0.7
TRAINING_ROWS = {"submit": 40_000, "start": 100_000} | dict.fromkeys(RUNNING_STAGES, 12_000)
"""About the most cases of each stage that are learned from."""
TEST_ROWS = {"submit": 50_000, "start": 250_000} | dict.fromkeys(RUNNING_STAGES, 15_000)
RULE_ROWS = {"start": 60_000}
REPORT_ROWS = {"submit": 6000, "start": 25_000} | dict.fromkeys(RUNNING_STAGES, 2000)
REPORT_ATTEMPTS = 3_000_000
"""The report tests on this many of a log's latest attempts."""
SAMPLED_FAILURES = 1 / 3
"""The share of a sample that is kept for failures."""
ROWS_PER_THREAD = 30_000
"""With fewer, XGBoost's threads spend more on waking each other than they save."""
MIN_FAILURES = 20
"""Trees need this many failures, and as many other cases, to learn from, and scaling the rate half as many."""

# Failure rates: developed. A saved model's risks depend on these, so a change needs a new `model.VERSION`.

PRIOR_RATE = 0.05
"""The failure rate of work of which nothing is known."""
PRIOR_RUNS = 2
"""A failure rate starts from a broader one, which counts as this many runs."""
SMOOTHING_RUNS = 6
"""The same, for the rates that combine several families."""

HALF_LIVES = {"last": 1, "short": 4, "long": 100}
"""In endings, for the averages over a batch job's owner."""
BURST = 600
"""Seconds over which submissions are counted as a burst."""
CAUSE_PRIORS = {"timeout": 0.02, "memory": 0.01}
"""As `PRIOR_RATE`, for the causes that have a risk of their own."""

# Key features: the number is that of the paper whose claim `papers/failures.py` tests; the rest is set by hand.

KEY_FEATURES = 14
REDUNDANT = 0.8
"""The Spearman correlation, of either sign, from which two features say the same."""
FOREST_ROWS = 8000
FOREST = {"n_estimators": 40, "max_depth": 8, "min_samples_leaf": 10, "max_samples": 0.5}

# The trees, and their mixture with the smoothed failure rate: developed. `LEAN`, `LARGE_BURST` and the rate's least
# share were compared with other values inside the training periods of the benchmarks.

TREES = 100
XGBOOST = {
    "objective": "binary:logistic",
    "max_depth": 6,
    "eta": 0.07,
    "subsample": 0.8,
    "colsample_bytree": 0.3,
    "reg_lambda": 5,
    "max_bin": 64,
}
LEAN = 0.3
"""The trees start this far from the log-odds of all cases towards those of the smoothed rate."""
RATE_SHARES = (0.3, 0.85)
"""The rate's least and greatest share of the mixture. It has half where there are `TRUSTED_FAILURES`."""
TRUSTED_FAILURES = 200
COME_TRUE = 0.5
"""By hand: where less than this of what the rate foretells happens within the horizon, its share shrinks in step."""
LARGE_BURST = 10
"""Beyond this many, a program's cases of one hour weigh as the square root of their number."""
MOST_MADE_UP = 5
"""By hand: a case stands for at most this many, in making up for those that had not ended."""
RATE_FLOOR = 1e-4
"""A long clean record takes a rate far lower, and one failure there would then flatten its scaling."""
PLATT_PENALTIES = (8, 1, 8)
"""How hard the slope, the bias and the term for the time run are pulled towards changing nothing."""

# Evaluation and reasons: set by hand.

REACTION = 60
"""A failure that comes less than this many seconds after a stage is too fast to be warned of from there."""
RISK_BANDS = (0, 0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, float("inf"))
AGE_BANDS = 4
MOST_REASONS = 3
LEAST_REASON = 0.15
"""A further reason is given if it moved the risk this much as far as the first."""

# The size of a rule set and of its search: set by hand, for a reader's patience and for time.

RULES_LIMIT = 30
LONGEST_RULE = 3
RULE_FIT_ROWS = 16_000
MOST_CANDIDATES = 1500
CUTS = 9
"""About how many thresholds are tried on a number."""
COMMONEST = 12
"""How many queues or QOS are tried, by failures and again by attempts."""
SCREENED = 24
"""How many single conditions RRL is given to combine, besides their opposites."""

# What earns a rule its place: developed.

RATE_RULES = 1 / 3
"""The share of the rules that may go to steps of the smoothed rate before any other is chosen."""
LEAST_GAIN = 10.0
"""A score statistic that chance gives about once in a thousand tries."""
LEAST_SUPPORT = 0.003
LEAST_FACTOR = 1.25
RIDGE = 2.0
LENGTH_COST = 0.15
"""How much more each further condition must explain."""
PERIODS = 24
LEAST_PERIODS = 2.5
"""A formula must help in about this many of the `PERIODS` into which the rows are cut: one burst makes no rule."""
