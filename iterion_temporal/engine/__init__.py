"""The run as a state machine. No I/O, clock, randomness or Temporal: replay runs it again."""
