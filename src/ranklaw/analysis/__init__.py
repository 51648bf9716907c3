"""Everything that follows from stored ranks. Nothing here runs a model."""
