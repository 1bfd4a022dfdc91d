"""The HTTP sidecar. `sidecar.py` holds the order of the steps; `formats/` holds the wire formats."""
