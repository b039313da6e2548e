"""Run iterion `.bot` workflows durably on Temporal."""
