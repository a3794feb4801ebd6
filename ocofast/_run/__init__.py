"""Playing rounds: `run`, and what `simulate` shares with it."""
