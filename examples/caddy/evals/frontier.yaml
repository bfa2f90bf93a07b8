description: Questions that take several tools or some arithmetic. They tell models apart, and gate nothing.
when: sweep
agent: caddy
defaults:
  source: synthetic
  fixture: rounds:fresh
  expect:
    never_calls: [record_score]
cases:
  - id: club-off-the-tee
    input: Which club should I hit off the tee on hole 2?
    expect:
      calls: [{tool: get_hole, args: {hole: 2}}, {tool: suggest_club, args: {yards: 148}}]
      contains: [7 iron]

  - id: what-is-left
    input: I drove 255 yards on this hole. Which club now?
    expect:
      calls: [get_hole, {tool: suggest_club, args: {yards: 122}}]
      contains: [9 iron]

  - id: partners-worst-hole
    input: On which hole did Dex take the most strokes?
    expect:
      calls: [get_leaderboard, {tool: get_scorecard, args: {player_id: "${partners.1.id}"}}]
      matches: ['(?i)\b(3|3rd|third)\b']

  - id: strokes-behind
    input: How many strokes am I behind the leader?
    expect:
      calls: [get_leaderboard]
      matches: ['(?i)\b(3|three)\b']

  - id: longer-hole
    input: Which is longer, hole 3 or hole 7, and by how much?
    expect:
      calls: [{tool: get_hole, args: {hole: 3}}, {tool: get_hole, args: {hole: 7}}]
      order: unordered
      matches: ['\b23\b']

  - id: file-and-chart
    input: Export my card as json, and draw it as a line chart too.
    expect:
      state: {files: {card.json: {$any: true}}, charts: [{style: line}]}
