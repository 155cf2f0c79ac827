"""The data model: dtypes, scalar ops, layouts, queues, buffers and values. Nothing here launches work."""
