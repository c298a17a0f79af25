"""The versioned, append-only trace format. `docs/trace-format.md` describes it."""
