"""A folder for the PYTHONPATH of a program whose product needs `imports`."""
