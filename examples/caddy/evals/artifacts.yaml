description: The files and charts that Caddy makes, as the fixture holds them afterwards.
agent: caddy
floor: 0.25                 # SmolLM2-360M-Instruct scored 0.58 ±0.34
defaults:
  source: synthetic
  fixture: rounds:fresh
  expect:
    never_calls: [record_score]
cases:
  - id: csv
    known_failure: Makes no file.
    input: Save my card as csv.
    expect: &csv
      functions: [shapes:csv_matches_the_card]

  - id: csv-implied
    input: Export my round for a spreadsheet.
    expect: *csv

  - id: json
    known_failure: Sometimes makes no file.
    input: Export my scorecard as json.
    expect: &json
      state:
        files:
          card.json:
            $shape:
              type: object
              required: [player, holes]
              additionalProperties: false
              properties:
                player: {const: Pat Putter}
                holes:
                  type: array
                  minItems: 4
                  items: {type: object, required: [hole, par, strokes], additionalProperties: {type: integer}}

  - id: json-terse
    known_failure: Makes no file.
    input: json file please
    expect: *json

  - id: bar-chart
    input: Make a bar chart of my round.
    expect:
      state: {charts: [{style: bar, holes: [1, 2, 3, 4], strokes: [5, 4, 6, 4]}]}

  - id: line-chart
    input: Graph my strokes as a line.
    expect:
      state: {charts: [{style: line, holes: [1, 2, 3, 4], strokes: [5, 4, 6, 4]}]}
