# Passes over data that involve no learner.
