"""Renders a report, one file for each format."""
