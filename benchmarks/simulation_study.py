"""False alarms and interval coverage of the regression, over seeded runs."""

import common  # noqa: F401  (puts the tests' simulation on the path)
from scipy.stats import binomtest
from simulation import false_alarms_and_coverage, small_region_alarms

RUNS = 1000

for clustered in (True, False):
    alarms, coverage = false_alarms_and_coverage(500, clustered)
    print(f"clustered={clustered}: false alarms {alarms:.1%} with no gap; intervals cover a planted gap {coverage:.1%}")

for accuracy in (0.72, 0.92):
    for size in (1, 2, 3, 5, 10, 20, 50):
        regression, table, widest = small_region_alarms(RUNS, size, accuracy=accuracy)
        p = binomtest(round(RUNS * max(regression, table)), RUNS, 0.05, alternative="greater").pvalue
        print(
            f"accuracy {accuracy:.0%}, a region of {size} among 300: false alarms {regression:.1%} in the regression "
            f"and {table:.1%} in the table of gaps (above 5%: p = {p:.2f}); the farthest bound is {widest:.0f} points",
            flush=True,
        )
