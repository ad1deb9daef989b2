from helpers.reports import create_image_result

from ganbound.report.notes import describe_images


def test_describe_images_counts_and_names_each_problem():
    images = [
        create_image_result("a.png", unfamiliar=True),
        create_image_result("b.png", unfamiliar=True, mismatch=0.9),
        create_image_result("c.png", mismatch=None),
    ]
    unfamiliar_note, unrelated_note = describe_images(images)
    assert unfamiliar_note.startswith("2 of 3 inputs are unlike the source images")
    assert unfamiliar_note.endswith(": a.png, b.png")
    assert unrelated_note == "1 of 3 outputs have little to do with their inputs: b.png"


def test_describe_images_is_empty_without_problems():
    assert describe_images([create_image_result("a.png", mismatch=0.8)]) == []
