"""Pages, plots and pictures. The figures in them come from `suffice.assessment`."""
