"""The thresholds for judging nodes. All are set by hand: no real log at hand labels its bad nodes."""

import math

# For a whole log and for a running cluster alike.

SEVERITY = 0.5
"""The share of otherwise good attempts that a bad node fails."""

FEWEST_FAILURES = 3

CORROBORATION = math.log(10)
"""If other programs passed on the node, the evidence that it takes from them, leaving out the one that failed most."""

LEAST_CHANCE = 0.01
"""No work is trusted to fail less often than this, which limits what one failure can prove."""

PRIOR_TRIALS = 2
"""Work that has hardly run elsewhere is taken to be like the rest of the site, with the weight of this many trials."""

# For a whole log.

SIGNIFICANCE = 0.05
FALSE_DISCOVERY_RATE = 0.05

SEVERITIES = (SEVERITY / 4, SEVERITY)
"""A whole log has trials enough to show a milder fault, too."""

LEAST_ELSEWHERE = 0.01
"""Work with no more trials than this on other nodes ran nowhere else."""

UNTRIED_CHANCE = 0.25
"""For work that ran nowhere else. It is high, so that it takes ten or so unrelated owners to accuse a node."""

SUBMITTED_TOGETHER_SECONDS = 600

OUTAGE_SECONDS = (60, 900, 21_600)
"""The spans in which a trial is set beside the rest of the site."""

LOUDEST_NODE = 5
"""The most trials that one node may contribute to such a span: a black hole is no outage."""

FEWEST_COMPARED = 5
"""Trials of work that also ran elsewhere. With fewer, a failing node cannot be told from its work."""

BLACK_HOLE_SECONDS = 60
BLACK_HOLE_SHARE = 0.9

OUTBREAK_SHARE = 0.25
"""A node with this share of the failures in an outbreak of one error may be its source."""

RECOVERED_AFTER = 20
"""Passes since a suspect's worst stretch, after which its fault is over."""
BLACK_HOLE_RECOVERED_AFTER = 5
"""It passed next to nothing while it was broken, so a few passes tell."""

# For a running cluster.

FALSE_ALARMS = 0.1
"""The most that the whole site should raise in a day or two, if all its nodes are sound."""

COLD_RATE = 0.1
"""The failure rate assumed of a site before anything has been seen."""

WORTH_JUDGING = 2.0
"""The rough evidence above which a node's trials are scored properly."""

OUTAGE_PROGRAMS = 5
"""Failing programs that usually finish; one with no record counts half."""

OUTAGE_NODE_SHARE = 0.6
"""If one node has more of those failures, it is the node and no outage."""

OUTAGE_QUIET_SECONDS = 1800.0
