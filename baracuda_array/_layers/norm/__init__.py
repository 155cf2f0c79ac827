"""Layer, RMS, group, instance and batch normalisation."""
