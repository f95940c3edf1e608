"""From folders of images to splits, packs and batches."""
