# A file for each rule: its state, its formulas and its fields.
