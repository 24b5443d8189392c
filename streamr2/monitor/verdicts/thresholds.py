"""Every limit that the verdicts go by, with its reason. Spans are in hours or in days, as named.

The method of `degraded` is that of `check`, whose constants are in `statistics/detection/`.
"""

# All comparisons

# Standard deviations, beyond which a difference is no accident.
CHANCE = 3
# Fewer rows say too little about a spread, a level or a silence.
FEWEST_ROWS = 20
# Counts and new segments are judged over these. Short spans show a gross fault soon, and long ones
# show a mild fault, or one in a thin stream.
SPAN_HOURS = (3, 6, 12, 24, 48, 96, 168)
# What is usual comes from this many weeks, which follows the seasons and outweighs a holiday.
BASELINE_WEEKS = 8
# A shorter history has not shown what an ordinary day is like.
YOUNG_DAYS = 2
# A segment is new for this long after it first appears.
NEW_DAYS = 28
# An alarm stays this long after its fault, so that it is seen and does not flap.
HOLD_HOURS = 5
# `accept` keeps this much of the new level: enough for a verdict, and recent enough for a drift.
ACCEPTED_DAYS = 3
# A mute must end while someone still remembers it.
LONGEST_MUTE_DAYS = 366
# A model's sums are read this far back, and those of its segments over the shorter span.
MODEL_DAYS, SEGMENT_DAYS = 400, 84
# A segment's labels are read by their arrival this far back. Before that, their own times serve.
SEGMENT_ARRIVAL_DAYS = 14

# Volume

# One week cannot tell a habit from an outage. With fewer than these, earlier days stand in.
FEWEST_WEEKS = 2
# A delivery may be this late or early. That also covers a change of the clocks.
LATE_HOURS = 6
# Under this share of the usual count is a stall. Holidays and quiet weeks stay above it.
STALL_SHARE = 1 / 2
# Over a week, a model's labels must reach this share, or one of their sources has died.
LABEL_SHARE = 0.9
# Whatever its rhythm, a stream has stalled after this many times its longest pause.
LONGER_PAUSE = 2
# A segment that has grown this many times has taken over another's traffic.
TAKEOVER = 1.5
# Traffic strays by this share of itself from week to week, which hides the end of a small trial.
TRAFFIC_NOISE = 0.1

# Values

# A span's value is compared with the range that the next shorter span has had. Shorter spans
# vary more by chance, so their range is the wider and safer one.
VALUE_SPAN_HOURS = (1, 3, 12, 24, 72)
# A value this many times outside its range is bad data. Single segments of real logs stray further.
OUTSIDE_RANGE, SEGMENT_OUTSIDE_RANGE = 3, 10
# A short baseline has shown little of the range, so those factors are larger at first. With a
# baseline of this many days, they are doubled.
RANGE_DAYS = 5
# This is added to the odds that a row is missing, so that a few gaps where none were are no jump.
ORDINARY_ODDS = 0.05
# Higher odds of a missing prediction are never usual, even in a model that has always had them.
WORST_ODDS = 7
# It takes this many missing rows to make a jump.
FEWEST_MISSING = 3

# Errors

# This is stricter than `check`'s own `alpha`, since every hour is judged and someone is woken.
ALPHA = 0.0001
# The errors by their labels' arrival are a second look at the same rows, so they must show more.
ARRIVAL_ALPHA = 0.00001
# A segment is worse than others, or than it was, from this many times their MAE.
WORSE = 1.15
# A new version seldom mends itself, so it takes this log-likelihood ratio to show that it has.
NEWCOMER_RECOVERY = 15
# For a span of so many days, the rise of the errors over the reference that is a drift.
DRIFT_RISES = {7: 1.5, 28: 1.3}
# Among many segments some always stray, so theirs must be larger.
SEGMENT_DRIFT_RISES = {28: 1.75}
