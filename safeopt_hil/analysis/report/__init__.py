"""What a run found, as one offline page and as figures: `documents.Report` and `documents.Comparison`."""
