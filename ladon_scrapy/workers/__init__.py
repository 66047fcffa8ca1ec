"""Leaves consumed on Dask workers. The journal, pipelines and feeds stay with the driver."""
