"""Questions that take more than one run to answer: plans, comparisons, sweeps and ablations."""
