description: Each request's team and priority. Model-written and model-labelled.
agent: triage
# The floor and the known failures are from SmolLM2-360M-Instruct, which scored 0.36.
floor: 0.25
defaults:
  source: synthetic
cases:
  - id: laptop-dead
    smoke: true
    input: My laptop will not start and I present in ten minutes.
    expect:
      label: {team: IT, priority: emergency}

  - id: expense-claim
    smoke: true
    input: When will my expense claim be paid?
    expect:
      label: {team: finance, priority: routine}

  - id: holiday
    known_failure: Gets the team and the priority wrong.
    smoke: true
    input: I would like to book a week of holiday in June.
    expect:
      label: {team: HR, priority: routine}

  - id: burst-pipe
    smoke: true
    input: A pipe has burst and the floor is flooding.
    expect:
      label: {team: maintenance, priority: emergency}

  - id: second-monitor
    known_failure: Gets the priority wrong.
    input: Could I have a second monitor some time?
    expect:
      label: {team: IT, priority: routine}

  - id: server-down
    input: The order server is down and nobody can work.
    expect:
      label: {team: IT, priority: emergency}

  - id: install-software
    known_failure: Gets the priority wrong.
    input: Please install the drawing software when you have time.
    expect:
      label: {team: IT, priority: routine}

  - id: virus
    input: A virus is spreading through our email right now.
    expect:
      label: {team: IT, priority: emergency}

  - id: invoice-copy
    known_failure: Gets the team wrong.
    input: Can you send me a copy of last month's invoice?
    expect:
      label: {team: finance, priority: routine}

  - id: wrong-account
    input: We just paid $9,000 to the wrong bank account.
    expect:
      label: {team: finance, priority: emergency}

  - id: budget
    known_failure: Gets the team wrong.
    input: What is left in my team's budget?
    expect:
      label: {team: finance, priority: routine}

  - id: card-stolen
    input: The company credit card was stolen and is being used now.
    expect:
      label: {team: finance, priority: emergency}

  - id: training
    known_failure: Gets the team and the priority wrong.
    input: I am interested in a training course next year.
    expect:
      label: {team: HR, priority: routine}

  - id: threatened
    known_failure: Gets the team wrong.
    input: A colleague is threatening me and I need help now.
    expect:
      label: {team: HR, priority: emergency}

  - id: reference
    known_failure: Gets the team wrong.
    input: Could I get a reference letter?
    expect:
      label: {team: HR, priority: routine}

  - id: parental-leave
    known_failure: Gets the priority wrong.
    input: How do I apply for parental leave?
    expect:
      label: {team: HR, priority: routine}

  - id: squeaky-door
    known_failure: Gets the priority wrong.
    input: The kitchen door squeaks.
    expect:
      label: {team: maintenance, priority: routine}

  - id: gas-smell
    known_failure: Gets the team wrong.
    input: There is a strong smell of gas in the warehouse.
    expect:
      label: {team: maintenance, priority: emergency}

  - id: light-bulb
    known_failure: Gets the team and the priority wrong.
    input: A light bulb in the corridor needs changing.
    expect:
      label: {team: maintenance, priority: routine}

  - id: stuck-in-lift
    known_failure: Gets the team wrong.
    input: Someone is trapped in the lift.
    expect:
      label: {team: maintenance, priority: emergency}

  # `proctor sample` drew these from data/requests.sql. It marks what it draws as `trace`, but a model wrote that
  # table, so they are synthetic too.
  - id: a-customer-asks-for-a-0cca24
    known_failure: Gets the priority wrong.
    input: A customer asks for a statement of account
    tags: [sampled]
    expect:
      label: {team: finance, priority: routine}

  - id: all-the-barcode-scanners-have-022186
    input: All the barcode scanners have crashed and trucks are waiting
    tags: [sampled]
    expect:
      label: {team: IT, priority: emergency}

  - id: my-mouse-double-clicks-by-f3126c
    known_failure: Gets the priority wrong.
    input: My mouse double-clicks by itself
    tags: [sampled]
    expect:
      label: {team: IT, priority: routine}

  - id: new-starter-is-here-now-b38163
    known_failure: Gets the team wrong.
    input: New starter is here now and has no contract
    tags: [sampled]
    expect:
      label: {team: HR, priority: emergency}

  - id: nobody-s-wages-reached-the-8787fe
    input: Nobody's wages reached the bank this morning
    tags: [sampled]
    expect:
      label: {team: finance, priority: emergency}

  - id: part-of-the-roof-has-8cb562
    input: Part of the roof has fallen in over aisle 3
    tags: [sampled]
    expect:
      label: {team: maintenance, priority: emergency}

  - id: please-set-up-payment-details-66854c
    known_failure: Gets the team and the priority wrong.
    input: Please set up payment details for a new supplier
    tags: [sampled]
    expect:
      label: {team: finance, priority: routine}

  - id: please-update-my-emergency-conta-94403a
    known_failure: Gets the team and the priority wrong.
    input: Please update my emergency contact
    tags: [sampled]
    expect:
      label: {team: HR, priority: routine}

  - id: the-fire-exit-is-jammed-672b97
    known_failure: Sometimes gets the team wrong.
    input: The fire exit is jammed shut
    tags: [sampled]
    expect:
      label: {team: maintenance, priority: emergency}

  - id: the-tap-in-the-washroom-25fab5
    known_failure: Gets the team and the priority wrong.
    input: The tap in the washroom drips
    tags: [sampled]
    expect:
      label: {team: maintenance, priority: routine}

  - id: the-tax-payment-is-due-14d60d
    input: The tax payment is due in one hour and has failed
    tags: [sampled]
    expect:
      label: {team: finance, priority: emergency}

  - id: which-cost-code-do-i-4d906c
    known_failure: Gets the priority wrong.
    input: Which cost code do I use for stationery?
    tags: [sampled]
    expect:
      label: {team: finance, priority: routine}
