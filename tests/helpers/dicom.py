"""Build DICOM sequences."""

import pydicom


def create_dicom_items(**tags):
    """Return a sequence of one item with `tags`."""
    item = pydicom.Dataset()
    item.update(tags)
    return [item]
