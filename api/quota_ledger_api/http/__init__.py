"""How a request becomes a call of a route function, and an error becomes a problem."""
