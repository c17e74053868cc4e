"""Built-in models, controls and users' own."""
