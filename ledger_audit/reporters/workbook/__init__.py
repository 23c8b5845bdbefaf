"""The report and the template as workbooks."""
