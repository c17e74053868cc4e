"""The built-in models and controls, and the skeleton in which the networks stack their layers."""
