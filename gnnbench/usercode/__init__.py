"""Users' own layers and models, run as they are written."""
