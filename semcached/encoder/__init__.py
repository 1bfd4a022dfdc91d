"""Turns text into unit vectors: `models` names them, `build` prepares one, `embed` runs it."""
