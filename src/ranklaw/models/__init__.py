"""Known models, and names as users write them. Nothing here loads one."""
