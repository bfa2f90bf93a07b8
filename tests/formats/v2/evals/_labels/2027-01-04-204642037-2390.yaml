# Give each reply a `score` from 0 to 1: the share of its criteria that it meets. Say why in `note`.
# Where a model gives the score, set `by: model`. Then run: proctor calibrate
format: 1
replies:

- case: orders/late
  input: Where is order 1182?
  reply: It comes on Tuesday.
  criteria:
  - Gives the day
  score: 1.0
  note:
  by: model
