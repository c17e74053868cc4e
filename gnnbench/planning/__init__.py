"""Turns what a command asks for into experiments, and refuses bad input before anything is trained."""
