"""The period review: one view of the metrics and the log, rendered as HTML or as a sheet."""
