"""This package puts a release to work: galleries, search, thresholds and the ONNX export."""
