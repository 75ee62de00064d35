"""What each kind of measurement says of a model. `analysis.judge` chooses among them."""
