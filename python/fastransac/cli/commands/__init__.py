"""One module per command.

A module's docstring is its help: a summary line, then examples. It defines
`add_arguments(parser)` and `run(arguments) -> CommandResult`. `arguments` also has `threads`,
`seed` and `progress`. A ValueError, TypeError, OSError or ImportError becomes a one-line error.
"""

NAMES = ["colmap", "demo", "duplicates", "find", "fit", "index", "match", "search", "track"]
