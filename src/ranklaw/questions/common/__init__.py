"""What all questions are made of."""
