"""The inner loops of compiled code, and the state and the code with which one runs by itself."""
