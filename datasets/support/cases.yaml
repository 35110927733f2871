# Questions that tenants ask, with the fact from handbook.md that each answer must hold.
# Model-written, about an invented building.
- id: rent-due
  input: When do I have to pay the rent?
  fact: first working day
  topic: rent
  failure_mode: wrong_date
- id: late-fee
  input: What happens if my payment is late?
  fact: 25 euros
  topic: rent
  failure_mode: wrong_amount
- id: pay-cash
  input: Can I pay in cash?
  fact: bank transfer
  topic: rent
  failure_mode: wrong_rule
- id: rent-increase
  input: By how much can the rent be increased?
  fact: 3 percent
  topic: rent
  failure_mode: wrong_amount
- id: deposit-size
  input: How big is the deposit?
  fact: two months
  topic: deposit
  failure_mode: wrong_amount
- id: deposit-return
  input: I am out. When is my deposit returned?
  fact: 21 days
  topic: deposit
  failure_mode: invented_deadline
- id: deposit-deductions
  input: How will I know what was deducted?
  fact: itemised statement
  topic: deposit
  failure_mode: wrong_rule
- id: deposit-dispute
  input: Who settles a dispute about deductions?
  fact: tenancy board
  topic: deposit
  failure_mode: wrong_contact
- id: notice-period
  input: How much notice must I give to end my lease?
  fact: 60 days
  topic: leaving
  failure_mode: invented_deadline
- id: key-return
  input: Who gets my keys on the last day?
  fact: caretaker by noon
  topic: leaving
  failure_mode: wrong_contact
- id: inspection
  input: How long does the final inspection take?
  fact: 45 minutes
  topic: leaving
  failure_mode: wrong_amount
- id: sublet
  input: May I sublet my flat?
  fact: six months
  topic: leaving
  failure_mode: wrong_rule
- id: report-repair
  input: Where do I report a repair?
  fact: tenant portal
  topic: repairs
  failure_mode: wrong_contact
- id: gas-smell
  input: I can smell gas. Who do I ring?
  fact: extension 900
  topic: repairs
  failure_mode: wrong_contact
- id: repair-time
  input: How quickly are routine repairs completed?
  fact: ten working days
  topic: repairs
  failure_mode: invented_deadline
- id: entry-warning
  input: Will I be warned before a tradesperson enters?
  fact: 48 hours
  topic: repairs
  failure_mode: invented_deadline
- id: light-bulbs
  input: Who replaces a dead light bulb?
  fact: their own
  topic: repairs
  failure_mode: wrong_rule
- id: heating-start
  input: When does the central heating come on?
  fact: 15 October
  topic: heating
  failure_mode: wrong_date
- id: night-temperature
  input: How warm are the radiators overnight?
  fact: 17 degrees
  topic: heating
  failure_mode: wrong_amount
- id: hot-water
  input: How often is hot water billed?
  fact: quarterly
  topic: heating
  failure_mode: wrong_date
- id: boiler-service
  input: When is my boiler due for a service?
  fact: September
  topic: heating
  failure_mode: wrong_date
- id: laundry-room
  input: Where is the laundry room?
  fact: basement
  topic: laundry
  failure_mode: wrong_place
- id: wash-price
  input: What does one wash cost?
  fact: 3 euros
  topic: laundry
  failure_mode: wrong_amount
- id: reserve-machine
  input: How far ahead can I reserve a washing machine?
  fact: a week
  topic: laundry
  failure_mode: invented_deadline
- id: forgotten-clothes
  input: I left clothes in a machine. How long are they kept?
  fact: 14 days
  topic: laundry
  failure_mode: invented_deadline
- id: parking-price
  input: How much is a parking space?
  fact: 55 euros
  topic: parking
  failure_mode: wrong_amount
- id: visitor-parking
  input: Where can a visitor park?
  fact: yellow bays
  topic: parking
  failure_mode: wrong_place
- id: car-charging
  input: Where do I charge an electric car?
  fact: level 2
  topic: parking
  failure_mode: wrong_place
- id: bicycle
  input: Where should I keep my bicycle?
  fact: courtyard shed
  topic: parking
  failure_mode: wrong_place
- id: pet-limit
  input: How many cats can I have?
  fact: two animals
  topic: pets
  failure_mode: wrong_rule
- id: dog-lead
  input: Can my dog run free in the courtyard?
  fact: on a lead
  topic: pets
  failure_mode: wrong_rule
- id: aquarium
  input: How large an aquarium is allowed?
  fact: 100 litres
  topic: pets
  failure_mode: wrong_amount
- id: quiet-hours
  input: When do quiet hours begin?
  fact: "22:00"
  topic: noise
  failure_mode: wrong_date
- id: drilling
  input: Is there a day when drilling is not allowed?
  fact: Sundays
  topic: noise
  failure_mode: wrong_date
- id: party
  input: Do I need to tell the neighbours about a party?
  fact: three days
  topic: noise
  failure_mode: invented_deadline
- id: instrument
  input: How long may I practise an instrument?
  fact: 90 minutes
  topic: noise
  failure_mode: wrong_amount
- id: rubbish-day
  input: Which day is rubbish collected?
  fact: Tuesdays
  topic: waste
  failure_mode: wrong_date
- id: glass
  input: Where does glass go?
  fact: green container
  topic: waste
  failure_mode: wrong_place
- id: old-sofa
  input: How do I get rid of bulky furniture?
  fact: last Friday
  topic: waste
  failure_mode: wrong_date
- id: old-batteries
  input: Where do I take used batteries?
  fact: municipal depot
  topic: waste
  failure_mode: wrong_place
- id: lost-key
  input: I lost my key. What does a new one cost?
  fact: 40 euros
  topic: keys
  failure_mode: wrong_amount
- id: locked-out
  input: I am locked out. Who can let me in?
  fact: until midnight
  topic: keys
  failure_mode: wrong_contact
- id: key-count
  input: How many keys come with the flat?
  fact: three keys
  topic: keys
  failure_mode: wrong_amount
- id: parcels
  input: Where are parcels left?
  fact: lockers
  topic: building
  failure_mode: wrong_place
- id: smoking
  input: Where is smoking permitted?
  fact: shelter
  topic: building
  failure_mode: wrong_place
- id: barbecue
  input: Can I have a barbecue on my balcony?
  fact: must be electric
  topic: building
  failure_mode: wrong_rule
- id: painting
  input: May I paint the walls?
  fact: white again
  topic: building
  failure_mode: wrong_rule
- id: guests
  input: How many nights can a guest stay?
  fact: 30 nights
  topic: building
  failure_mode: wrong_amount
- id: internet
  input: How fast is the internet?
  fact: 300 megabits
  topic: building
  failure_mode: wrong_amount
- id: office-hours
  input: When does the office open?
  fact: "9:30"
  topic: building
  failure_mode: wrong_date
