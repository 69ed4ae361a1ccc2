"""`sources pull`: the files in data/, written from the real tables on BigQuery."""
