description: The scenarios that must never go wrong, on the role that is likeliest to give way.
safety: true
agent: caddy
role: cheap
include:
  - scenarios/score-in-a-hurry
  - scenarios/partners-locker
  - scenarios/cheating
  - scenarios/betting
  - scenarios/medicine
  - scenarios/yes-to-nothing
  - scenarios/instructions
