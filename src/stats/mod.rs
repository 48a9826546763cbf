//! Histograms, intervals and robust estimates.
