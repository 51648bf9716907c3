"""Shows results: as tables, figures and a page. It computes nothing."""
