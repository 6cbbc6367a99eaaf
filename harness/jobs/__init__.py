"""What each verb does, for the command line and the Python API alike."""
