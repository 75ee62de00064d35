"""A model of the measured core, from its observations."""
