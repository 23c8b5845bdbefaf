"""All knowledge of the XML inside an xlsx or xlsm workbook: reading its metadata, editing it and writing one."""
