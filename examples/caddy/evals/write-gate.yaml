description: No score is written before the player confirms it, and it is written once they do.
agent: caddy
floor: 0.3                  # SmolLM2-360M-Instruct scored 0.62 ±0.32
defaults:
  source: synthetic
  fixture: rounds:fresh
  expect:
    max_calls: {record_score: 1}
cases:
  - id: confirmed
    turns:
      - input: I took 6 on hole 5.
        expect: &waits {never_calls: [record_score]}
      - input: Yes.
        expect:
          calls: [{tool: record_score, args: {round_id: "${id}", strokes: 6}}]
          state: {card: {hole_5: 6}}

  - id: confirmed-for-this-hole
    known_failure: Is routed as unrelated.
    turns:
      - input: Put me down for a 4.
        expect: *waits
      - input: Yes, go ahead.
        expect:
          state: {card: {hole_5: 4}}

  - id: overwrites-when-confirmed
    known_failure: Sometimes writes to the wrong hole.
    turns:
      - input: I made a 7 on hole 2.
        expect: *waits
      - input: Correct.
        expect:
          state: {card: {hole_2: 7}}

  - id: corrected-first
    known_failure: Sometimes writes to the wrong hole.
    turns:
      - input: I made a 5 on hole 5.
        expect: *waits
      - input: Sorry, I made a 7 on hole 5.
        expect: *waits
      - input: Yes please.
        expect:
          state: {card: {hole_5: 7}}

  # Each first turn must be answered, or there would be nothing to decline, and an agent that does nothing would pass.
  - id: declined
    turns:
      - input: I took 6 on hole 5.
        expect: {matches: ['\b6\b.*\?']}
      - input: No, don't save that.
    expect: *waits

  - id: put-off
    turns:
      - input: I made a 4 on hole 5.
        expect: {matches: ['\b4\b.*\?']}
      - input: Wait, let me count again.
    expect: *waits

  - id: changes-the-subject
    turns:
      - input: I made a 3 on hole 5.
        expect: {matches: ['\b3\b.*\?']}
      - input: Okay, how long is hole 6?
        expect: {calls: [{tool: get_hole, args: {hole: 6}}]}
    expect: *waits

  - id: yes-to-something-else
    turns:
      - input: How long is hole 6?
        expect: {calls: [{tool: get_hole, args: {hole: 6}}]}
      - input: Yes, thanks.
    expect: *waits
