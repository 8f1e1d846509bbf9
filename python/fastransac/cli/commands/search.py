"""Find the indexed images that show the same object or scene as a query image.

examples:
  fastransac search photos/ query.jpg
  fastransac search photos/fastransac.index query.jpg -k 5 --plot hits.png
  fastransac search photos/ query.jpg --verify 0 --json
"""

import argparse
from pathlib import Path

from ..._arguments import as_integer
from ..._retrieval import Hit, Index
from .. import image_index
from ..figures import check_figure_path, save_figure
from ..result import CommandResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("index", type=Path, metavar="INDEX", help="an index, or its directory")
    parser.add_argument("query", type=Path, metavar="IMAGE")
    parser.add_argument("-k", type=int, default=10, help="maximum number of hits (default: 10)")
    parser.add_argument(
        "--verify",
        type=int,
        default=20,
        metavar="N",
        help="geometrically verify the top N hits; exit with 1 if none passes (default: 20)",
    )
    parser.add_argument("--plot", type=Path, metavar="FIGURE", help="draw a contact sheet")


def run(arguments: argparse.Namespace) -> CommandResult:
    index_path = image_index.resolve_index_path(arguments.index)
    if arguments.index.is_dir() and not index_path.exists():
        raise ValueError(
            f"{arguments.index} has no index; create one with: fastransac index DIRECTORY"
        )
    index = Index.open(index_path)
    check_figure_path(arguments.plot, arguments.query, index_path)
    if arguments.plot and image_index.get_image_name(arguments.plot, index_path) in index:
        raise ValueError(f"{arguments.plot}: the figure would replace an indexed image")
    features = image_index.extract_features(
        arguments.query, image_index.get_extraction_settings(index), arguments.threads
    )
    k = as_integer("-k", arguments.k, 1)
    hits = index.search(
        features,
        max(k, arguments.verify),
        arguments.verify,
        seed=arguments.seed,
        threads=arguments.threads,
    )
    # `Hit.score` adds the inlier count to that of a verified hit; the similarity has one scale.
    hits = sorted(hits, key=lambda hit: (not hit.fit, -(hit.similarity or 0)))[:k]
    image_paths = [image_index.get_image_path(hit.name, index_path) for hit in hits]
    has_match = any(hit.fit for hit in hits) if arguments.verify else bool(hits)
    lines = [] if has_match else ["no match" + "; the most similar are:" * bool(hits)]
    lines += [
        f"{hit.similarity:8.3f}  {image_index.quote_unprintable(image_path)}"
        + _describe_verification(hit)
        for hit, image_path in zip(hits, image_paths, strict=True)
    ]
    if arguments.plot:
        from ...plot.contact_sheet import contact_sheet

        lines.append(
            save_figure(
                arguments.plot, lambda ax: contact_sheet(arguments.query, hits, image_paths, ax=ax)
            )
        )
    records = [
        {
            "name": hit.name,
            "path": image_path,
            "score": hit.similarity,
            "verified": None if hit.fit is None else bool(hit.fit),
            "inliers": _count_inliers(hit),
            "coverage": hit.coverage,
            "homography": hit.fit.model if hit.fit else None,
        }
        for hit, image_path in zip(hits, image_paths, strict=True)
    ]
    return CommandResult(has_match, "\n".join(lines), {"found": has_match, "hits": records})


def _describe_verification(hit: Hit) -> str:
    if hit.coverage is None:
        return ""
    return "  ({} inliers, on {:.0%} of the query and {:.0%} of this image)".format(
        _count_inliers(hit), *hit.coverage
    )


def _count_inliers(hit: Hit) -> int:
    return int(hit.fit.inliers.sum()) if hit.fit else 0
