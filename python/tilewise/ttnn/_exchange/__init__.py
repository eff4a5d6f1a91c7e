"""Ops that give the same values in another place or form."""
