# Requests for small Python functions. Each answer must define what was asked for, and be plain.
# Model-written. The code is read, never run, so these checks do not say that it is correct.
- id: late-fee
  input: "Write a Python function late_fee that returns 25 if a payment is more than five days late, and otherwise 0."
  failure_mode: needless_class
  fact: def late_fee
  checks: &plain
    - {function_length: 20}
    - {nesting: 2}
    - no_nested_conditionals
    - descriptive_names
    - no_needless_abstraction
- id: rent-band
  input: "Write a Python function rent_band that labels a rent as low (under 700), middle (under 1000) or high."
  failure_mode: nested_conditional
  fact: def rent_band
  checks: *plain
- id: unpaid-flats
  input: "Write a Python function unpaid_flats that lists the flats with an unpaid invoice, given blocks that hold flats that hold invoices."
  failure_mode: deep_nesting
  fact: def unpaid_flats
  checks: *plain
- id: parse-meter
  input: "Write a Python function parse_meter that reads a line such as 'flat 3: 1204 kWh' into a flat number and a reading."
  failure_mode: one_letter_names
  fact: def parse_meter
  checks: *plain
- id: split-bill
  input: "Write a Python function split_bill that splits a bill in cents among flats by floor area, losing no cent."
  failure_mode: one_letter_names
  fact: def split_bill
  checks: *plain
- id: next-collection
  input: "Write a Python function next_collection that gives the date of the first Tuesday after a given date."
  failure_mode: needless_class
  fact: def next_collection
  checks: *plain
- id: valid-booking
  input: "Write a Python function valid_booking that says whether a laundry booking is in the future, at most a week ahead, and free."
  failure_mode: deep_nesting
  fact: def valid_booking
  checks: *plain
- id: notice-text
  input: "Write a Python function notice_text that builds a notice from a title, a date and an optional list of affected flats."
  failure_mode: long_function
  fact: def notice_text
  checks: *plain
- id: send-reminder
  input: "Write a Python function send_reminder that passes a rent reminder to a given send function, by email if there is an address and else by post."
  failure_mode: needless_interface
  fact: def send_reminder
  checks: *plain
- id: quiet-hours
  input: "Write a Python function quiet_hours that says whether a time lies between 22:00 and 07:00."
  failure_mode: nested_conditional
  fact: def quiet_hours
  checks: *plain
- id: merge-tickets
  input: "Write a Python function merge_tickets that merges repair tickets for the same flat and trade, keeping the earliest date."
  failure_mode: deep_nesting
  fact: def merge_tickets
  checks: *plain
- id: monthly-report
  input: "Write a Python function monthly_report that totals payments by month and formats them as a text table."
  failure_mode: long_function
  fact: def monthly_report
  checks: *plain
