"""What stands behind a reported regret: curves at checkpoints, and checks of its premises."""
