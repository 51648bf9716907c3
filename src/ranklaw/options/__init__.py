"""Each option, declared once for Python and the command. Nothing heavy is imported here."""
