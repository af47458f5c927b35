"""The strip engine: where samples come from, and how work on them is cut up and threaded."""
