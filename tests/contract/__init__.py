"""One set of cases, each put to every front that has the operation.

`drivers.py` has a small driver for each front, and `config.py` the config that they all share. A
test takes the fixture `front`, or `connect` if it needs other options. `@needs(...)` leaves out
the fronts that lack an operation.
"""
