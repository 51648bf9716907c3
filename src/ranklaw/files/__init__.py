"""Files as people save them, read as records. Corpora and result tables both come through here."""
