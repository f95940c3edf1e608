"""Reading a dataset, whatever its layout, into lists and packs of images."""
