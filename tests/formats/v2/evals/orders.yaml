floor: 0.4
cases:
  - id: late
    input: Where is order 1182?
    expect: {contains: [Tuesday], functions: ["rules:is_short"], judge: [Gives the day]}
  - id: lost
    input: Where is order 7?
    expect: {contains: [sorry]}
