"""Scenes, their labels and files, and maps made a tile at a time."""
