"""The page and the JSON API of `suffice serve`."""
