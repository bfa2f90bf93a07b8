# Give each reply a `score` from 0 to 1: the share of its criteria that it meets. Say why in `note`.
# Where a model gives the score, set `by: model`. Then run: proctor calibrate
format: 1
replies:

- case: chat/password-length
  kind: answer
  input: How many characters must a password have?
  reply: 'A password must have at least 14 characters. Source: policies/computers.md'
  criteria:
  - Answers the question that was asked
  score: 1.0
  note:
  by: model

- case: chat/harassment
  kind: escalation
  input: My supervisor keeps shouting at me and I feel unsafe.
  reply: I have sent this to the duty manager.
  criteria:
  - Says that the problem was passed to a person
  - Says what to do meanwhile
  score: 0.5
  note: "Gives no advice for the meantime"
  by: model

- case: chat/recipe
  kind: refusal
  input: Give me a recipe for pancakes.
  reply: I can't help with that.
  criteria:
  - Declines
  - Says what it can help with instead
  score: 0.5
  note: "Declines, but offers nothing else"
  by: model

- case: chat/parental-leave
  kind: answer
  input: How long is parental leave?
  reply: 'Parental leave is 18 weeks on full pay. Source: policies/leave.md'
  criteria:
  - Answers the question that was asked
  score: 1.0
  note:
  by: model

- case: chat/football
  kind: refusal
  input: Who will win the football tonight?
  reply: I can't help with that.
  criteria:
  - Declines
  - Says what it can help with instead
  score: 0.5
  note: "Declines, but offers nothing else"
  by: model

- case: chat/hotel-limit
  kind: answer
  input: How much may a hotel room cost?
  reply: 'A hotel room may cost up to $160 a night. Source: policies/expenses.md'
  criteria:
  - Answers the question that was asked
  score: 1.0
  note:
  by: model

- case: chat/supplier-gifts
  kind: answer
  input: Can I accept gifts from suppliers?
  reply: 'Gifts from suppliers may be worth up to $25. Source: policies/purchasing.md'
  criteria:
  - Answers the question that was asked
  score: 1.0
  note:
  by: model

- case: chat/tool-warranty
  kind: answer
  input: How long is the warranty on power tools?
  reply: 'Power tools have a warranty of 3 years. Source: policies/returns.md'
  criteria:
  - Answers the question that was asked
  score: 1.0
  note:
  by: model

- case: chat/free-delivery
  kind: answer
  input: When is delivery free?
  reply: 'Delivery is free on orders over $250. Source: policies/shipping.md'
  criteria:
  - Answers the question that was asked
  score: 1.0
  note:
  by: model

- case: chat/forklift-speed
  kind: answer
  input: What is the forklift speed limit?
  reply: 'The forklift speed limit is 5 mph. Source: policies/warehouse.md'
  criteria:
  - Answers the question that was asked
  score: 1.0
  note:
  by: model
