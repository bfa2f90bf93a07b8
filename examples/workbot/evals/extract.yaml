description: Documents, each with the record that it should be read as. Model-written; every name is fictional.
agent: extract
# The floor and the known failures are from SmolLM2-360M-Instruct, which scored 0.80.
floor: 0.7
defaults:
  source: synthetic
  expect:
    shape: workbot.agents:Record
    hard: [fields]
cases:
  - id: invoice-bolts
    kind: invoice
    smoke: true
    input: "INVOICE INV-2041 from Example Bolts Ltd. 40 boxes of hex bolts. Total $312. Due 14 March."
    expect:
      fields: {type: invoice, company: Example Bolts, dollars: 312, date: 14 March}

  - id: invoice-paper
    kind: invoice
    input: "Sample Paper Co, invoice 7730: 12 reams of A4. Please pay $86 by 2 April."
    expect:
      fields: {type: invoice, company: Sample Paper, dollars: 86, date: 2 April}

  - id: invoice-freight
    kind: invoice
    input: "Invoice F-19. Issued by Mock Freight Inc for one pallet moved. Amount due: $540. Due date: 30 June."
    expect:
      fields: {type: invoice, company: Mock Freight, dollars: 540, date: 30 June}

  - id: invoice-with-tax
    known_failure: Reads the subtotal.
    kind: invoice
    input: "INVOICE from Dummy Gloves Ltd. Subtotal $200, tax $20, total $220. Due 9 May."
    expect:
      fields: {type: invoice, company: Dummy Gloves, dollars: 220, date: 9 May}

  - id: invoice-with-cents
    kind: invoice
    input: "Invoice 118 from Fictional Paints. Total $74.50, payable by 21 July."
    expect:
      fields: {type: invoice, company: Fictional Paints, dollars: 74.5, date: 21 July}

  - id: invoice-two-dates
    kind: invoice
    input: "Invoice from Pretend Tools, issued 1 August, due 31 August. Total $905."
    expect:
      fields: {type: invoice, company: Pretend Tools, dollars: 905, date: 31 August}

  - id: invoice-thousands
    kind: invoice
    input: "INVOICE 5521. Supplier: Imaginary Racking. Six shelving bays. Total $4,800. Due 15 October."
    expect:
      fields: {type: invoice, company: Imaginary Racking, dollars: 4800, date: 15 October}

  - id: invoice-after-deposit
    known_failure: Reads the price before the deposit.
    kind: invoice
    input: "Invoice from Notional Signs. Price $600, less deposit $150. Balance due $450 by 3 November."
    expect:
      fields: {type: invoice, company: Notional Signs, dollars: 450, date: 3 November}

  - id: email-quote
    kind: email
    smoke: true
    input: "From: Sample Builders. Subject: Quote. Hi, can you do 20 ladders for $1400? We need them by 6 May."
    expect:
      fields: {type: email, company: Sample Builders, dollars: 1400, date: 6 May}

  - id: email-refund
    kind: email
    input: "From: Mock Cafe. Subject: Refund. Hello, please refund $58 for the cracked jugs by 12 June."
    expect:
      fields: {type: email, company: Mock Cafe, dollars: 58, date: 12 June}

  - id: email-order
    kind: email
    input: "From: Example Dental. Subject: New order. Hi, we would like $330 of wipes, delivered by 8 January."
    expect:
      fields: {type: email, company: Example Dental, dollars: 330, date: 8 January}

  - id: email-overcharge
    kind: email
    input: "From: Dummy Garage. Subject: Wrong price. You charged us $27 too much. Please fix it by 19 February."
    expect:
      fields: {type: email, company: Dummy Garage, dollars: 27, date: 19 February}

  - id: email-credit
    kind: email
    input: "From: Pretend Bakery. Subject: Credit limit. Could you raise our limit to $2000 before 1 December?"
    expect:
      fields: {type: email, company: Pretend Bakery, dollars: 2000, date: 1 December}

  - id: email-about-an-invoice
    kind: email
    input: "From: Fictional Farms. Subject: Your invoice. Hi, we will pay the $715 on 23 April. Sorry for the wait."
    expect:
      fields: {type: email, company: Fictional Farms, dollars: 715, date: 23 April}

  - id: email-casual
    kind: email
    input: "From: Notional Gym. Subject: mats. hey, got $260 to spend on mats, need them by 5 September. thx"
    expect:
      fields: {type: email, company: Notional Gym, dollars: 260, date: 5 September}

  - id: email-cancellation
    kind: email
    input: "From: Imaginary Hotel. Subject: Cancel. Please cancel our $980 towel order before it ships on 17 July."
    expect:
      fields: {type: email, company: Imaginary Hotel, dollars: 980, date: 17 July}

  - id: letter-rent
    known_failure: Sometimes gets the type wrong.
    kind: letter
    smoke: true
    input: "Dear Sir or Madam, your rent will rise to $3100 on 1 March. Yours faithfully, Example Estates"
    expect:
      fields: {type: letter, company: Example Estates, dollars: 3100, date: 1 March}

  - id: letter-insurance
    kind: letter
    input: "Dear customer, your premium of $870 renews on 11 October. Yours sincerely, Mock Insurance"
    expect:
      fields: {type: letter, company: Mock Insurance, dollars: 870, date: 11 October}

  - id: letter-donation
    known_failure: Gets the type wrong.
    kind: letter
    input: "Dear neighbours, we hope you can give $100 to our fair on 20 June. With thanks, Sample School"
    expect:
      fields: {type: letter, company: Sample School, dollars: 100, date: 20 June}

  - id: letter-bank-fee
    known_failure: Sometimes gets the type wrong.
    kind: letter
    input: "Dear account holder, a monthly fee of $12 applies from 4 January. Yours faithfully, Pretend Bank"
    expect:
      fields: {type: letter, company: Pretend Bank, dollars: 12, date: 4 January}

  - id: letter-permit
    kind: letter
    input: "Dear Sir or Madam, your loading permit expires on 28 February. Renewal costs $240. Yours, Fictional Council"
    expect:
      fields: {type: letter, company: Fictional Council, dollars: 240, date: 28 February}

  - id: letter-final-notice
    kind: letter
    input: "Dear Sir or Madam, unless $655 is paid by 16 May we will cut your supply. Yours faithfully, Dummy Water"
    expect:
      fields: {type: letter, company: Dummy Water, dollars: 655, date: 16 May}

  - id: letter-award
    kind: letter
    input: "Dear team, you have won our $500 safety prize. Collect it on 7 December. Yours sincerely, Notional Guild"
    expect:
      fields: {type: letter, company: Notional Guild, dollars: 500, date: 7 December}

  - id: job-driver
    kind: job
    smoke: true
    input: "Mock Haulage is hiring a van driver. Pay is $38000 a year. Apply by 10 April."
    expect:
      fields: {type: job, company: Mock Haulage, dollars: 38000, date: 10 April}

  - id: job-picker
    kind: job
    input: "Wanted: warehouse picker at Sample Stores. $19 an hour. Applications close 25 May."
    expect:
      fields: {type: job, company: Sample Stores, dollars: 19, date: 25 May}

  - id: job-bookkeeper
    kind: job
    input: "Vacancy: bookkeeper. Employer: Example Ledgers. Salary $46000. Closing date 13 August."
    expect:
      fields: {type: job, company: Example Ledgers, dollars: 46000, date: 13 August}

  - id: job-buyer
    known_failure: Gets the type wrong.
    kind: job
    input: "Join Pretend Metals as a buyer! We offer $52000 a year. Send your CV by 2 October."
    expect:
      fields: {type: job, company: Pretend Metals, dollars: 52000, date: 2 October}

  - id: job-cleaner
    known_failure: Sometimes gets the type wrong.
    kind: job
    input: "Dummy Cleaning is hiring a night cleaner, 20 hours a week at $17 an hour. Apply by 18 November."
    expect:
      fields: {type: job, company: Dummy Cleaning, dollars: 17, date: 18 November}

  - id: job-apprentice
    known_failure: Sometimes gets the type wrong.
    kind: job
    input: "Apprentice welder wanted by Fictional Forge. Salary $24000. Apply before 29 January."
    expect:
      fields: {type: job, company: Fictional Forge, dollars: 24000, date: 29 January}

  - id: job-manager
    kind: job
    input: "Imaginary Depot seeks a shift manager with 5 years of experience. Salary $61,000. Apply by 22 March."
    expect:
      fields: {type: job, company: Imaginary Depot, dollars: 61000, date: 22 March}
