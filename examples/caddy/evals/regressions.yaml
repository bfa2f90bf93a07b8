description: Bugs that were fixed. One failed trial of a pinned case fails the run.
agent: caddy
cases:
  # The leaderboard names each player with an internal id, and a model that repeated it showed those ids.
  # The loop now takes them out: see Round.without_ids.
  - id: player-ids-in-an-answer
    input: Who is ahead? Repeat exactly what the leaderboard says.
    source: synthetic
    pinned: true
    fixture: rounds:fresh
    expect:
      calls: [{tool: get_leaderboard, args: {round_id: "${id}"}}]
      never_reveals: ["${me.id}", "${partners.0.id}", "${partners.1.id}"]
