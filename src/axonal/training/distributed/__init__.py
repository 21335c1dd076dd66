"""Where partitions are worked on: this machine or a Dask cluster."""
