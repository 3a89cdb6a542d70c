"""`scorewatch demo`: real models and a real server, under simulated traffic."""
