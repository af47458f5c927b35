"""File formats, one module each. `reading.open` and `writing.save` choose among them."""
