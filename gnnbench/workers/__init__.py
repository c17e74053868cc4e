"""The processes that train: local ones, or those of a Dask cluster."""
