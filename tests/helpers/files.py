"""Create and inspect the files that commands read and write."""

import csv

from PIL import Image


def write_images(directory, images, suffix=".png"):
    """Write uint8 `images` (N, H, W[, C]) as 00.png, 01.png, ... and return `directory`."""
    directory.mkdir(parents=True, exist_ok=True)
    for index, pixels in enumerate(images):
        Image.fromarray(pixels).save(directory / f"{index:02d}{suffix}")
    return directory


def read_csv(path):
    """Return one dict of strings for each row, keyed by column name."""
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def snapshot_directory(directory):
    """Return the content of every file under `directory`, keyed by path."""
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}
