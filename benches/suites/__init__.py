"""One module per suite. Each defines `run(settings)`, which prints its tables."""
