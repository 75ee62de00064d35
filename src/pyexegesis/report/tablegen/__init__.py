"""TableGen that makes a model fit the measurements."""
