"""Runs a command of COLMAP's command line with whichever pycolmap the interpreter has.

Usage: python run_pycolmap.py COMMAND DATABASE IMAGE_DIRECTORY OUTPUT_DIRECTORY
"""

import sys

import pycolmap

if __name__ == "__main__":
    command, database, image_directory, output_directory = sys.argv[1:]
    if command == "feature_extractor":
        options = pycolmap.FeatureExtractionOptions(num_threads=1, use_gpu=False)
        pycolmap.extract_features(database, image_directory, extraction_options=options)
    else:
        options = pycolmap.IncrementalPipelineOptions(num_threads=1, random_seed=0)
        pycolmap.incremental_mapping(database, image_directory, output_directory, options)
