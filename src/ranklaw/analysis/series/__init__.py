"""Reads a store or a table as series: one quantity over the sizes of one ladder."""
