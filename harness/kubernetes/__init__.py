"""A live Kubernetes in a QEMU guest, and the run that disturbs the chart on it."""
