"""False alarms and interval coverage of the regression, over 500 seeded runs."""

import common  # noqa: F401  (puts the tests' simulation on the path)
from simulation import false_alarms_and_coverage

for clustered in (True, False):
    alarms, coverage = false_alarms_and_coverage(500, clustered)
    print(f"clustered={clustered}: false alarms {alarms:.1%} with no gap; intervals cover a planted gap {coverage:.1%}")
