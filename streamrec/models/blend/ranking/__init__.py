"""How blend makes a list. `stages` runs the others in turn."""
