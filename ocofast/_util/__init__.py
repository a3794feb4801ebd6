"""Plumbing: checks of arguments, limits, saved state and text."""
