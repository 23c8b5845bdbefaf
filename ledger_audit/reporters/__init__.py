"""The outputs. They decide nothing: order and figures come from `triage`, and sentences from the catalogs."""
