"""`audit`: what the suites would not notice.

Each case is audited in a worker, since its checks may be the project's code: see `worker/auditing.py`.
`runner/auditing.py` hands out that work, and sums it up.
"""
