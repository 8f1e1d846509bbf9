"""Options that the commands which extract features share."""

import argparse


def add_max_side_option(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--max-side",
        type=int,
        metavar="PIXELS",
        help="detect in a longer image at this size (default: halve until under 4.2 megapixels)",
    )
