"""Reports, each built once as blocks and then shown as text or as one self-contained HTML page."""
