"""What an operator does with runs: list, read, report, export, replay, fork, schedule, prune."""
