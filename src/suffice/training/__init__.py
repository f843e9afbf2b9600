"""From rows to policies: the data set, splits, candidates, and the search among them."""
