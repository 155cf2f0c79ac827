"""The data model: dtypes, scalar ops, layouts, streams, buffers and values. Nothing here launches work."""
