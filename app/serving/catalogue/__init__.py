"""The catalogue as a replica holds it: in arrays, and changed by appending."""
