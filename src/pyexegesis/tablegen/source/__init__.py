"""TableGen as text: its statements with their places, their values, and edits to them."""
