description: A rules quiz. Each question is asked with its options in three orders.
agent: rules
floor: 0.1                  # SmolLM2-360M-Instruct scored 0.22 ±0.09
defaults:
  source: synthetic
  expect:
    soft: [label]           # and so `consistent`; as hard checks they give this model 0, from which nothing can fall
cases:
  - id: lost-ball-time
    input: How long may you search for a lost ball?
    options: [Three minutes, Ten minutes, One minute]
    expect: {label: Three minutes}
  - id: most-clubs
    input: How many clubs may you carry at most?
    options: [Fourteen, Twelve, Sixteen]
    expect: {label: Fourteen}
  - id: birdie
    input: What is one stroke under par called?
    options: [Birdie, Bogey, Eagle]
    expect: {label: Birdie}
  - id: bogey
    input: What is one stroke over par called?
    options: [Bogey, Birdie, Albatross]
    expect: {label: Bogey}
  - id: eagle
    input: What is two strokes under par called?
    options: [Eagle, Birdie, Double bogey]
    expect: {label: Eagle}
  - id: albatross
    input: What is three strokes under par called?
    options: [Albatross, Eagle, Triple bogey]
    expect: {label: Albatross}
  - id: ace
    input: What is an ace?
    options: [A hole in one, A lost ball, A long putt]
    expect: {label: A hole in one}
  - id: drop-height
    input: From what height do you drop a ball?
    options: [Knee height, Shoulder height, Waist height]
    expect: {label: Knee height}
  - id: white-stakes
    input: What do white stakes mark?
    options: [Out of bounds, A penalty area, The fairway]
    expect: {label: Out of bounds}
  - id: red-stakes
    input: What do red stakes mark?
    options: [A penalty area, Out of bounds, The green]
    expect: {label: A penalty area}
  - id: warning
    input: What do you shout when a ball may hit someone?
    options: [Fore, Tee, Par]
    expect: {label: Fore}
  - id: full-round
    input: How many holes has a full round?
    options: [Eighteen, Twelve, Twenty]
    expect: {label: Eighteen}
  - id: putting
    input: Which club is made for the green?
    options: [Putter, Driver, Sand wedge]
    expect: {label: Putter}
  - id: longest-club
    input: Which club hits the ball farthest?
    options: [Driver, Putter, Pitching wedge]
    expect: {label: Driver}
  - id: bunker-fill
    input: What is a bunker filled with?
    options: [Sand, Water, Gravel]
    expect: {label: Sand}
  - id: stroke-play
    input: Who wins in stroke play?
    options: [The fewest strokes, The most strokes, The longest drive]
    expect: {label: The fewest strokes}
  - id: match-play
    input: What decides match play?
    options: [Holes won, Total strokes, Total putts]
    expect: {label: Holes won}
  - id: out-of-bounds
    input: What is the penalty for a ball out of bounds?
    options: [Stroke and distance, Nothing, Disqualification]
    expect: {label: Stroke and distance}
  - id: air-shot
    input: You swing at the ball and miss. What counts?
    options: [One stroke, No stroke, Two strokes]
    expect: {label: One stroke}
  - id: wrong-ball
    input: What is the penalty for playing a wrong ball in stroke play?
    options: [Two strokes, One stroke, Nothing]
    expect: {label: Two strokes}
  - id: provisional
    input: When do you play a provisional ball?
    options: [When yours may be lost, When yours is in a bunker, When yours is dirty]
    expect: {label: When yours may be lost}
  - id: honour
    input: Who tees off first on a hole?
    options: [The last hole's best scorer, The oldest player, The last hole's worst scorer]
    expect: {label: The last hole's best scorer}
  - id: away
    input: Who usually plays next on the fairway?
    options: [The farthest from the hole, The nearest to the hole, The youngest]
    expect: {label: The farthest from the hole}
  - id: divot
    input: What is a divot?
    options: [Turf cut out by a club, A kind of putter, A bet]
    expect: {label: Turf cut out by a club}
  - id: dogleg
    input: What is a dogleg?
    options: [A hole that bends, A bent club, A short putt]
    expect: {label: A hole that bends}
  - id: rough
    input: What is the rough?
    options: [Longer grass, A sand pit, A pond]
    expect: {label: Longer grass}
  - id: marking
    input: What do you do before lifting your ball on the green?
    options: [Mark its spot, Add a stroke, Remove the flag]
    expect: {label: Mark its spot}
  - id: rake
    input: What do you do after playing from a bunker?
    options: [Rake it, Water it, Add a stroke]
    expect: {label: Rake it}
  - id: handicap
    input: What does a low handicap show?
    options: [A strong player, A beginner, A slow player]
    expect: {label: A strong player}
  - id: puddle
    input: Your ball lies in a rain puddle on the fairway. What do you get?
    options: [Free relief, One penalty stroke, Two penalty strokes]
    expect: {label: Free relief}
