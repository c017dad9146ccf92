"""Puts a link between two endpoints, and checks it."""
