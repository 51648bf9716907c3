"""What runs a model. Each engine turns windows into the columns that it declares."""
