"""Replays a trace, once, into what rules ask about."""
