"""The verbs that reach across layers. torch and matplotlib load only when one needs them."""
