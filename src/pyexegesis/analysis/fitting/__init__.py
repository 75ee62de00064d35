"""Values for a model that fit what was measured, and depart as little as they can from its own."""
